"""What a run shows while it trains."""

import datetime
import json
import shlex
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from her.config.presets import DERIVED
from her.config.schedule import usual_cycles, usual_steps_per_cycle
from her.config.settings import EXTRAS, FETCH, Config, budget_of, changed_in, workers_of
from her.envs.scales import Scales
from her.envs.spaces.layout import ENTRIES
from her.envs.task import Task
from her.job.run import Run
from her.plugins.built_in.derived import Departure
from her.store.log import Row
from her.training.counters import Counters
from mpi_utils.launcher import detect_launch

if TYPE_CHECKING:
    from rich.progress import Progress

_HINT = "This is plain HER. --preset tuned suits any task, and usually learns far sooner."


class Console:
    """A summary, then a line an epoch, above a progress bar if there is one. Only rank 0 speaks."""

    def __init__(self, run: Run, bar: "Progress | None") -> None:
        self._run, self._config, self._bar = run, run.trainer.config, bar
        counters = run.trainer.counters
        self._unit, done = (
            "updates" if self._config.dataset else "steps",
            counters.fraction_done(self._config),
        )
        self._at_start = (counters.wall_time, self._count(counters), done)
        self._bar_id = bar.add_task("", total=1.0) if bar else None
        self._success = "-"
        if not counters.is_finished(self._config):
            self._say(summary(run))

    def show_start(self, success_rate: float) -> None:
        self._success = f"{success_rate:.3f}"
        self._say(f"start  success {self._success}  {self._unit} 0")

    def show_cycle(self, counters: Counters) -> None:
        if self._bar and self._bar_id is not None:
            text = f"success {self._success}  {self._pace(counters)}"
            done = counters.fraction_done(self._config)
            self._bar.update(self._bar_id, completed=done, description=text, refresh=True)

    def show_epoch(self, row: Row, counters: Counters) -> None:
        if not self._run.trainer.world.is_root:
            return
        self._success = f"{row['success_rate']:.3f}" if "success_rate" in row else "-"
        of = f"/{self._config.n_epochs}" if budget_of(self._config)[0] == "epoch" else ""
        self._say(f"epoch {row['epoch']}{of}  success {self._success}  {self._pace(counters)}")
        self.show_cycle(counters)

    def show_end(self, *, finished: bool) -> None:
        folder, counters = shlex.quote(str(self._run.folder)), self._run.trainer.counters
        config, policy = self._config, self._run.trainer.replica.policy
        needs_code = (
            policy.own_actor or policy.own_encoder
            if finished
            else config.plugins or ":" in config.replay_strategy + config.algorithm
        )
        consent = " --allow-import" * bool(
            needs_code or config.env_wrappers or ":" in config.env_name
        )
        if finished:
            self._say(
                f"Finished: {self._count(counters):,} {self._unit} in "
                f"{_clock(counters.wall_time)}. Evaluate it with: her eval {folder}{consent}"
            )
        else:
            self._say(
                f"Saved and stopped at {self._count(counters):,} {self._unit}. "
                f"Resume with: her train --resume {folder}{consent}"
            )

    def _pace(self, counters: Counters) -> str:
        """Speed and time left, from this job alone: an earlier one may have had other hardware."""
        seconds_before, before, done_before = self._at_start
        seconds = counters.wall_time - seconds_before
        done = min(counters.fraction_done(self._config), 1.0)
        left = seconds * (1 - done) / (done - done_before) if done > done_before else 0
        count, unit = self._count(counters), self._unit
        return f"{unit} {count:,}  {(count - before) / seconds:,.0f} {unit}/s  {_clock(left)} left"

    def _count(self, counters: Counters) -> int:
        return counters.updates if self._config.dataset else counters.env_steps

    def _say(self, text: str) -> None:
        if self._run.trainer.world.is_root:
            print(text, flush=True)


@contextmanager
def console_for(run: Run) -> Iterator[Console]:
    # Open MPI hands its ranks a terminal even where mpirun itself writes to a file.
    if not sys.stdout.isatty() or detect_launch():
        yield Console(run, None)
        return
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

    columns = (BarColumn(), TaskProgressColumn(), TextColumn("{task.description}"))
    with Progress(*columns, auto_refresh=False, transient=True) as bar:
        yield Console(run, bar)


def summary(run: Run) -> str:
    config, task, world = run.trainer.config, run.trainer.task, run.trainer.world
    workers, rates = workers_of(config), run.trainer.replica.learner.optimizer.rates
    updates, rows = config.n_cycles * int(config.n_batches), int(config.batch_size)
    is_plain = not changed_in(config, EXTRAS) and not changed_in(config, FETCH)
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
        "learning rates": ", ".join(f"{x} {rates[x]:g}" for x in ("actor", "critic") if x in rates)
        + f" ({config.optimizer}, scaling {config.lr_scaling})",
        "actor sees": ", ".join(config.actor_keys or ()),
        "critic sees": ", ".join(config.critic_keys or ()) if "critic" in rates else "",
        "wrappers": ", ".join(config.env_wrappers),
        "evaluation task": json.dumps(config.test_env_kwargs) if config.test_env_kwargs else "",
        "plugins": ", ".join(config.plugins),
        "derived": _derived(config, run.plan.requested),
        "changed": _changed(config, run.plan.departures),
        "random steps": _random_steps(run) if task.is_single else "",
        "hint": _HINT if is_plain else "",
        "started from": config.init_from and f"{config.init_from}, with its inputs and layers",
        "run folder": str(run.folder),
    }
    return "\n".join(f"{name:<15} {text}" for name, text in lines.items() if text)


def task_lines(task: Task) -> dict[str, str]:
    layout, scales = task.layout, task.scales
    instances = {"one": "one instance rolls out all episodes", "in turn": "episodes run in turn"}
    findings = [
        "it replays an episode from its seed" if task.replays else "",
        instances.get(task.instances),
        task.info_bytes and "its rewards may read info",
        task.has_residuals and "step gives rewards beyond compute_reward (see `her check`)",
    ]
    motion = f"random actions cross its range in {scales.steps_to_cross:,.0f} steps"
    if scales.steps_to_cross == Scales.steps_to_cross:
        idle = [*scales.idle_entries]
        motion = f"random actions leave the entries {idle} at rest" if idle else ""
    actions = f"{layout.action_size} in [{min(layout.action_low):g}, {max(layout.action_high):g}]"
    if layout.discrete_actions:
        actions = f"of {' + '.join(map(str, layout.discrete_actions['counts']))} choices"
    lines = {
        "task": f"{task.name}: observation {layout.observation_size}, goal {layout.goal_size}, "
        f"action {actions}, horizon {task.horizon}",
        "entries": ", ".join(layout.forms) if {*layout.forms} - {*ENTRIES} else "",
        "images": ", ".join(f"{x} {'x'.join(map(str, n))}" for x, n in layout.image_shapes.items()),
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
        if asked == "auto" and name in DERIVED:
            parts += [f"{name} {value}"] if (value := getattr(config, name)) else []
        elif asked not in (None, "auto") and name != "relative_action_l2":
            parts.append(f"{name} {getattr(config, name)} (not {asked})")
    return ", ".join(parts)


def _changed(config: Config, departures: dict[str, Departure]) -> str:
    """What the algorithm and each plugin have made of the values that the task alone would get."""
    by_cause = defaultdict(list)
    for name, (usual, cause) in departures.items():
        by_cause[cause].append(f"{name} {getattr(config, name)} (not {usual})")
    return "; ".join(f"by {cause}: {', '.join(parts)}" for cause, parts in by_cause.items())


def _random_steps(run: Run) -> str:
    config, horizon = run.trainer.config, run.trainer.task.horizon
    steps = usual_cycles(config, horizon) * usual_steps_per_cycle(config, horizon)
    left = max(steps - run.trainer.counters.env_steps, 0)
    counts = {
        "in the start-up check": run.plan.checking_steps,
        f"in training (--random-eps {config.random_eps})": round(float(config.random_eps) * left),
    }
    parts = (f"up to about {n:,} {when}" if n else f"none {when}" for when, n in counts.items())
    return ", and ".join(parts)


def _collected(config: Config, task: Task) -> str:
    if config.dataset:
        return f"no steps (it learns from {config.dataset})"
    if config.steps_per_cycle:
        text = f"about {int(config.steps_per_cycle) * config.n_cycles:,} steps"
        largest = workers_of(config) * config.episodes_per_worker * task.horizon
        return text + (f" (collected up to {largest:,} at a time)" if task.batch_rows else "")
    episodes = workers_of(config) * config.episodes_per_worker * config.n_cycles
    steps = episodes * task.cut_to(config.train_horizon).horizon
    return f"{steps:,} steps (fewer if episodes end early), {episodes:,} episodes"


def _scales(task: Task) -> str:
    scales, text = task.scales, f"reward unit {task.scales.reward:g}"
    if not scales.spreads:
        return f"{text}, minimum standard deviation {scales.floors:g} (fixed)"
    for name, entry in (("observation", task.layout.observation), ("goal", task.layout.desired)):
        varying = [spread for spread in scales.spreads[entry] if spread] or [0]
        ends = dict.fromkeys(f"{end(varying):.2g}" for end in (min, max))
        text += f"; {name} std {' to '.join(ends)}"
    return text + ("; kept in float64" if scales.needs_float64 else "") + " (measured)"


def _clock(seconds: float) -> str:
    return str(datetime.timedelta(seconds=round(seconds)))
