"""What a run says of its task and its settings as it starts."""

import json
from collections import defaultdict
from typing import Any

from her.base.callers import in_callers_words
from her.config.settings import DERIVED, EXTRAS, FETCH, Config, changed_in
from her.config.values import Settings
from her.envs.scales import Scales
from her.envs.spaces.layout import ENTRIES
from her.envs.task import Task
from her.job.estimates import usual_cycles, usual_steps_per_cycle
from her.job.recipe import Departure
from her.job.run import Run

_KEEP_THEM = " (--keep-buffer would keep them)"
_HINT = "This is plain HER. --preset tuned suits any task, and usually learns far sooner."


def summary(run: Run) -> str:
    config = run.trainer.settings
    task = run.trainer.task
    world = run.trainer.world
    rates = run.trainer.replica.learner.optimizer.rates
    workers = config.num_workers
    updates = config.n_cycles * config.n_batches
    rows = config.batch_size
    stage = run.trainer.counters.stage
    is_plain = not changed_in(config.stored, EXTRAS) and not changed_in(config.stored, FETCH)
    lines = {
        **task_lines(task),
        "ranks": f"{world.size} ({world.library or 'no MPI'})",
        "hosts": ", ".join(world.distinct_hosts),
        "workers": f"{workers}{', exact' if config.exact else ''}",
        "global batch": f"{workers * rows:,} ({rows:,} a worker), "
        f"gradient {config.grad_reduce}, {config.precision}",
        "algorithm": f"{config.algorithm}, on {config.device}",
        "an epoch": f"{_collected(config, task)}, {updates:,} updates"
        + (f", and fewer after {config.anneal_after:,} steps" if config.anneal_after else ""),
        "learning rates": ", ".join(
            f"{name} {rates[name]:g}" for name in ("actor", "critic") if name in rates
        )
        + f" ({config.optimizer}, scaling {config.lr_scaling})",
        "actor sees": ", ".join(config.actor_keys or ()),
        "critic sees": ", ".join(config.critic_keys or ()) if "critic" in rates else "",
        "history": _history(run),
        "wrappers": ", ".join(config.env_wrappers),
        "evaluation task": json.dumps(config.test_env_kwargs) if config.test_env_kwargs else "",
        "plugins": ", ".join(config.plugins),
        "derived": _derived(config.stored, run.plan.requested),
        "changed": _changed(config.stored, run.plan.departures),
        "random steps": in_callers_words(_random_steps(run)) if task.is_single else "",
        "hint": in_callers_words(_HINT) if is_plain else "",
        "started from": config.init_from and f"{config.init_from}, with its inputs and layers",
        "stage": str(stage) if stage > 1 else "",
        "earlier steps": in_callers_words(_earlier_steps(run)),
        "run folder": str(run.folder),
    }
    return "\n".join(f"{name:<15} {text}" for name, text in lines.items() if text)


def task_lines(task: Task) -> dict[str, str]:
    layout = task.layout
    scales = task.scales
    instances = {"one": "one instance rolls out all episodes", "in turn": "episodes run in turn"}
    findings = [
        "it replays an episode from its seed" if task.replays else "",
        instances.get(task.instances),
        task.info_bytes and "its rewards may read info",
        task.has_residuals and "step gives rewards beyond compute_reward (see `her check`)",
    ]
    motion = f"random actions cross its range in {scales.steps_to_cross:,.0f} steps"
    if scales.steps_to_cross == Scales.steps_to_cross:
        at_rest = [*scales.idle_entries]
        motion = f"random actions leave the entries {at_rest} at rest" if at_rest else ""
    actions = f"{layout.action_size} in [{min(layout.action_low):g}, {max(layout.action_high):g}]"
    if layout.discrete_actions:
        actions = f"of {' + '.join(map(str, layout.discrete_actions['counts']))} choices"
    lines = {
        "task": f"{task.name}: observation {layout.observation_size}, goal {layout.goal_size}, "
        f"action {actions}, horizon {task.horizon}",
        "entries": ", ".join(layout.forms) if {*layout.forms} - {*ENTRIES} else "",
        "images": ", ".join(
            f"{name} {'x'.join(map(str, shape))}" for name, shape in layout.image_shapes.items()
        ),
        "batch": f"{task.batch_rows:,} environments" if task.batch_rows else "",
        "task check": "; ".join(finding for finding in findings if finding),
        "scales": _scales(task),
        "goal": motion,
    }
    return {name: text for name, text in lines.items() if text}


def _derived(config: Config, requested: dict[str, Any]) -> str:
    """What was read from the task, and what plugins changed. Units have their own line."""
    parts = []
    for name, asked in requested.items():
        value = getattr(config, name)
        if asked == "auto" and name in DERIVED:
            parts += [f"{name} {value}"] if value else []
        elif asked not in (None, "auto") and name != "relative_action_l2":
            parts.append(f"{name} {value} (not {asked})")
    return ", ".join(parts)


def _changed(config: Config, departures: dict[str, Departure]) -> str:
    """What the algorithm and each plugin have made of the values that the task alone would get."""
    by_cause = defaultdict(list)
    for name, (usual, cause) in departures.items():
        by_cause[cause].append(f"{name} {getattr(config, name)} (not {usual})")
    return "; ".join(f"by {cause}: {', '.join(parts)}" for cause, parts in by_cause.items())


def _history(run: Run) -> str:
    hooks = run.trainer.replica.hooks
    length = run.trainer.settings.history
    use = "stacked"
    if hooks.inputs.has_memory:
        builder = hooks.builder_of("memory").spec
        use = "read by a GRU" if builder.is_built_in else f"read by {builder}"
    return f"{length} observations and the actions between them, {use}" if length > 1 else ""


def _random_steps(run: Run) -> str:
    config = run.trainer.settings
    horizon = run.trainer.task.horizon
    steps = usual_cycles(config, horizon) * usual_steps_per_cycle(config, horizon)
    left = max(steps - run.trainer.counters.env_steps, 0)
    counts = {
        "in the start-up check": run.plan.checking_steps,
        f"in training (--random-eps {config.random_eps})": round(config.random_eps * left),
    }
    parts = (
        f"up to about {count:,} {when}" if count else f"none {when}"
        for when, count in counts.items()
    )
    return ", and ".join(parts)


def _earlier_steps(run: Run) -> str:
    if run.kept is None:
        return ""
    in_buffers, as_logs, left = run.kept
    text = f"{in_buffers:,} kept, {left:,} left"
    if left:
        text += " (--buffer-size is too small)" if run.plan.config.keep_buffer else _KEEP_THEM
    if as_logs:
        config = run.plan.settings
        text += f", and {as_logs:,} logged ones fill {config.demo_batch_size} rows of each batch"
    return text


def _collected(config: Settings, task: Task) -> str:
    if config.dataset:
        return f"no steps (it learns from {config.dataset})"
    if config.steps_per_cycle:
        text = f"about {config.steps_per_cycle * config.n_cycles:,} steps"
        largest = config.num_workers * config.episodes_per_worker * task.horizon
        return text + (f" (collected up to {largest:,} at a time)" if task.batch_rows else "")
    episodes = config.num_workers * config.episodes_per_worker * config.n_cycles
    steps = episodes * task.cut_to(config.train_horizon).horizon
    return f"{steps:,} steps (fewer if episodes end early), {episodes:,} episodes"


def _scales(task: Task) -> str:
    scales = task.scales
    text = f"reward unit {scales.reward:g}"
    if not scales.spreads:
        return f"{text}, minimum standard deviation {scales.floors:g} (fixed)"
    for name, entry in (("observation", task.layout.observation), ("goal", task.layout.desired)):
        varying = [spread for spread in scales.spreads[entry] if spread] or [0]
        ends = dict.fromkeys(f"{end(varying):.2g}" for end in (min, max))
        text += f"; {name} std {' to '.join(ends)}"
    return text + ("; kept in float64" if scales.needs_float64 else "") + " (measured)"
