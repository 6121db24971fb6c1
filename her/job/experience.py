"""`--keep-buffer`: a new run or stage takes over the steps and the optimiser of an earlier one."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from her.base.arrays import State
from her.base.errors import InputError
from her.base.files import user_path
from her.config.settings import Config
from her.envs.episodes import Episode
from her.envs.spaces.layout import Layout
from her.envs.task import Task
from her.job.warm_start import warm_start
from her.replay.buffer import RESIDUAL, ReplayBuffer
from her.store.checkpoint import has_checkpoint, read_part
from her.store.folder import DEMOS
from her.store.manifest import read_manifest
from her.store.policy_file import read_policy
from her.training.cycle import Trainer
from her.training.replica import Replica
from mpi_utils.guard import agree_on

_TUNED_BATCH_WITH_DEMOS = 64


class Kept(NamedTuple):
    """What has become of the earlier steps, over all workers."""

    in_buffers: int
    as_logs: int
    left: int


def require_same_spaces(source: Path, layout: Layout, task: str, otherwise: str) -> None:
    """A log shows only the actions that were taken, so a policy from one has no true bounds."""
    policy = read_policy(source)
    before = _spaces_of(policy.layout)
    now = _spaces_of(layout)
    for name in before | now:
        is_excused = name == "the action" and policy.is_from_a_log
        if before.get(name) != now.get(name) and not is_excused:
            raise InputError(
                f"{task} has other spaces than {source} was trained on: {name} was "
                f"{before.get(name, 'absent')}, and is {now.get(name, 'absent')}. {otherwise}"
            )


def _spaces_of(layout: Layout) -> dict[str, str]:
    spaces = {
        f"the entry {name!r}": f"of the shape {tuple(leaf.form.get('shape', [len(leaf.columns)]))}"
        for name, leaf in layout.leaves.items()
    }
    actions = f"from {[*layout.action_low]} to {[*layout.action_high]}"
    if layout.discrete_actions:
        actions = f"of {layout.discrete_actions['counts']} choices"
    return spaces | {"the action": actions, "the order of the entries": ", ".join(layout.leaves)}


def with_kept_logs(config: Config, task: Task) -> Config:
    """Logs fill half of each batch, however many new steps there are (Ball et al. 2023)."""
    source = user_path(config.init_from or "")
    if not has_checkpoint(source):
        raise InputError(f"--keep-buffer needs a run folder with a checkpoint, unlike {source}.")
    require_same_spaces(source, task.layout, task.name, "Its steps cannot be kept.")
    logs = _logs_of(source)
    if not logs or config.dataset or config.demos or task.layout.discrete_actions:
        return config
    rows = _TUNED_BATCH_WITH_DEMOS if config.batch_size == "auto" else config.batch_size
    if config.demo_batch_size == Config.demo_batch_size:
        config = replace(config, demo_batch_size=max(rows // 2, 1))
    return replace(config, demos=logs)


def _logs_of(source: Path) -> str | None:
    """The file of a run's dataset, or of the logs that it has kept in turn."""
    earlier, facts = read_manifest(source)
    has_kept_logs = earlier.demos and facts.get("requested", {}).get("demos", "") is None
    return str(source / DEMOS) if has_kept_logs else earlier.dataset


def keep_steps(trainer: Trainer, source: Path, *, has_logs: bool, is_same_task: bool) -> Kept:
    """Store the source's episodes again, so that plugins see each. Collective.

    `has_logs` says whether the trainer's demonstrations are the source's logs.
    """
    demos = trainer.replica.demos
    as_logs = len(demos.buffer) if demos and has_logs else 0
    earlier, _ = read_manifest(source)
    total = steps_in(source)
    if earlier.dataset and has_logs:
        return Kept(0, as_logs, max(total - as_logs, 0))

    n_before = earlier.num_workers or 1
    n_now = trainer.settings.num_workers
    episodes = {}
    for worker in trainer.workers:
        # Among other workers, the episodes are dealt out anew.
        indices = [worker.index] if n_before == n_now else range(n_before)
        of_all = chain.from_iterable(
            _episodes_of(source, index, trainer.task, is_same_task) for index in indices
        )
        own = of_all if n_before == n_now else islice(of_all, worker.index, None, n_now)
        episodes[worker] = _that_fit(own, worker.buffer)
    of_dataset = steps_stored_by(trainer)
    trainer.rollout.store_kept(episodes)
    kept = steps_stored_by(trainer) - of_dataset
    return Kept(kept, as_logs, total - kept)


def steps_in(source: Path) -> int:
    """The steps in the buffers of a run's checkpoint."""
    n_workers = read_manifest(source)[0].num_workers or 1
    parts = (read_part(source, f"worker-{index}") for index in range(n_workers))
    return sum(part["buffer"]["counts"][-1] for part in parts)


def steps_stored_by(trainer: Trainer) -> int:
    return sum(trainer.world.gather(sum(len(worker.buffer) for worker in trainer.workers)))


def _that_fit(episodes: Iterator[Episode], buffer: ReplayBuffer) -> Iterator[Episode]:
    return (episode for episode in episodes if len(episode) <= buffer.capacity)


def _episodes_of(source: Path, index: int, task: Task, is_same_task: bool) -> Iterator[Episode]:
    """A worker's episodes, oldest first. Their rewards are the residuals that still hold."""
    buffer = ReplayBuffer.from_state(task.layout, read_part(source, f"worker-{index}")["buffer"])
    if task.needs_info and buffer.infos is None and len(buffer):
        raise InputError(
            f"The rewards of {task.name} read `info`, which the steps of {source} lack. "
            "Start with empty buffers: drop --keep-buffer."
        )
    has_residuals = is_same_task and buffer.has_step_data(RESIDUAL)
    residuals = buffer.step_data(RESIDUAL) if has_residuals else np.zeros(len(buffer.states))
    rows = buffer.rows_in_order()
    firsts = np.flatnonzero(buffer.step_numbers[rows] == 0)
    for own in np.split(rows, firsts)[1:]:
        steps = own[:-1]
        yield Episode(
            states=buffer.states[own].astype(np.float64),
            actions=buffer.actions[steps],
            rewards=residuals[steps].astype(np.float32),
            successes=np.zeros(len(steps), bool),
            terminated=bool(buffer.dead_ends[steps[-1]]),
            infos=None if buffer.infos is None else buffer.infos[steps],
            planes=buffer.planes_in(own),
            was_kept=True,
        )


def start_from(trainer: Trainer, source: Path, *, with_optimizer: bool) -> None:
    """Load the source's networks. It comes after any storing, which moves the normaliser."""
    with agree_on(InputError, trainer.world):
        has_critic = warm_start(trainer.replica, source)
        if with_optimizer and has_critic:
            _take_the_optimizer(trainer.replica, source)


def _take_the_optimizer(replica: Replica, source: Path) -> None:
    """Adam's moments belong to the weights as they were, so both are taken, if all networks fit."""
    stored = read_part(source, "shared")["replica"]["learner"]
    own = replica.learner.state_dict()
    if _shapes_in(stored) == _shapes_in(own):
        optimizer = stored["optimizer"] | {"rates": own["optimizer"]["rates"]}
        replica.learner.load_state_dict(stored | {"optimizer": optimizer})


def _shapes_in(learner: State) -> list[tuple[str, tuple[int, ...]]]:
    arrays = {name: np.shape(buffer) for name, buffer in learner["buffers"].items()}
    return [(name, tuple(shape)) for name, shape in (learner["shapes"] | arrays).items()]
