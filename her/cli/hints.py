"""What to say about words that a command does not take."""

from collections.abc import Collection, Sequence

from her.base.errors import did_you_mean

# The flags and parameters of OpenAI Baselines' HER, and of the PyTorch MPI implementation.
TRAIN_FLAGS_ELSEWHERE = {
    "--alg": "leave it out",
    "--env": "use --env-name",
    "--env-type": "leave it out",
    "--num-timesteps": "use --total-steps, which counts all workers together",
    "--total-timesteps": "use --total-steps, which counts all workers together",
    "--num-cpu": "use --num-workers, and mpirun -np to spread them over cores",
    "--num-env": "use --episodes-per-worker",
    "--rollout-batch-size": "use --episodes-per-worker",
    "--network": "use --hidden-sizes",
    "--layers": "use --hidden-sizes, with a width for each layer",
    "--hidden": "use --hidden-sizes, with a width for each layer",
    "--pi-lr": "use --lr-actor",
    "--q-lr": "use --lr-critic",
    "--lr": "use --lr-actor and --lr-critic",
    "--norm-clip": "use --clip-range",
    "--max-u": "leave it out, since the task gives the bounds",
    "--relative-goals": "use --goal-offset",
    "--test-with-polyak": "use --average-policy",
    "--demo-file": "use --demos",
    "--bc-loss": "use --demos, which turns cloning on, and --bc-weight",
    "--aux-loss-weight": "use --bc-weight",
    "--prm-loss-weight": "use --bc-weight",
    "--num-demo": "leave it out, since --demos takes every episode",
    "--logdir": "use --run-dir",
    "--log-path": "use --run-dir",
    "--save-path": "use --run-dir",
    "--load-path": "use --resume or --init-from",
    "--policy-save-interval": "use --save-interval",
    "--play": "run `her eval RUN --render` afterwards",
    "--demo-length": "run `her eval RUN --render --episodes N` afterwards",
    "--save-video-interval": "run `her eval RUN --video FILE` afterwards",
    "--save-video-length": "run `her eval RUN --video FILE` afterwards",
}


def refusal_of(command: str, unknown: Sequence[str], flags: Collection[str]) -> str:
    words = [word.partition("=")[0] for word in unknown]
    advice = TRAIN_FLAGS_ELSEWHERE if command == "train" else {}
    first = words[0]
    message = f"her {command} takes no {first}."
    if first in ("0", "1"):
        message += " A switch takes no value: write --q-filter or --no-q-filter, say."
    elif first.lower() not in advice:
        message += did_you_mean(first, flags)
    for word in words:
        if word.lower() in advice:
            message += f" For {word}, {advice[word.lower()]}."
    return message
