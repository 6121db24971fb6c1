"""A worker: its own environments, random streams and buffer. It does not know its rank."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from her.base.arrays import Array, State
from her.base.errors import warn
from her.base.seeding import Purpose, stream
from her.envs.checks.rewards import refuse_an_ignored_goal
from her.envs.episodes import Episode
from her.envs.reward_oracle import Pairs, RewardOracle
from her.envs.scales import Endings, is_within
from her.envs.spaces.layout import Layout
from her.envs.task import Task
from her.plugins.views import WorkerView
from her.plugins.worker_hooks import WorkerHooks
from her.plugins.wrapper_state import restore_wrappers, saved_wrappers
from her.replay.buffer import RESIDUAL, REWARD, ReplayBuffer, Steps
from her.replay.sampling import Sampler
from her.training.counters import Collected
from her.training.replica import Replica
from mpi_utils.world import World

# What the `rewards` of episodes from elsewhere hold, of use to this task.
Brought = Literal["rewards", "residuals", "nothing"]
# More episodes a cycle are rolled out in rounds: each environment costs memory and start-up time.
_MOST_ENVS = 4
_ROOM_FOR_ANY_DATASET = 2**40  # A buffer takes memory only as it fills.
_EPISODES_TO_EXAMINE = 10
_STEPS_TO_EXAMINE = 200
_SMALLEST_REWARD_CHANGE = 1e-3  # in reward units


class Worker:
    def __init__(self, index: int, task: Task, replica: Replica) -> None:
        settings = replica.run.config
        self.index = index
        self._task = task
        self._settings = settings
        self._counters = replica.counters
        self._endings = replica.run.endings
        self.reset_rng = stream(settings.seed, Purpose.RESETS, index)
        self.exploration_rng = stream(settings.seed, Purpose.EXPLORATION, index)
        self.replay_rng = stream(settings.seed, Purpose.REPLAY, index)
        capacity = _ROOM_FOR_ANY_DATASET if settings.dataset else settings.buffer_size
        self.buffer = ReplayBuffer(task.layout, capacity, task.horizon, dtype=task.scales.dtype)
        envs = task.build_some(min(settings.episodes_per_worker, settings.num_envs or _MOST_ENVS))
        view = WorkerView(index, self.buffer, envs[0], self._rewards)
        self.hooks = WorkerHooks(replica.hooks, replica.model.trained, view)
        self.envs = [self.hooks.wrap(env) for env in envs]
        self.oracle = RewardOracle(task, self.envs[0])
        self.sampler = Sampler(
            settings,
            self.buffer,
            self.hooks,
            self.oracle,
            self._endings,
            keeps_one_step=replica.hooks.needs_one_step,
            keeps_later_actions=replica.learner.algorithm.needs_action_sequences,
        )

    @property
    def needs_infos(self) -> bool:
        """Keeping each step's `info` would take a batched simulator most of its time."""
        has_own_hook = any(not plugin.spec.is_built_in for plugin in self.hooks.having["store"])
        return self.oracle.reads_info or has_own_hook or bool(self.hooks.having["wrap"])

    def with_successes(self, episodes: list[Episode]) -> list[Episode]:
        """New episodes, in which the rewards say what succeeded if the task did not."""
        first = Pairs.of(episodes[:1], self._task.layout)
        self.oracle.examine(first)
        is_unchecked = self._settings.init_from or self._counters.stage > 1  # by a start-up check
        if is_unchecked and not self.buffer.end:
            refuse_an_ignored_goal(self.oracle, first)
        return [self.oracle.with_successes(episode, self._endings) for episode in episodes]

    def store(self, episodes: list[Episode], new_endings: Endings) -> Collected:
        """Put the episodes into the buffer, and what they show of endings into `new_endings`."""
        oracle = self.oracle
        layout = self._task.layout
        residuals = oracle.residuals_of(*episodes)
        earned = np.concatenate([episode.rewards for episode in episodes]) - residuals
        self.sampler.reward_range.include(earned)
        # Logs and buffers say which episodes failed, and not which ended in success.
        if self._settings.dataset or episodes[0].was_kept:
            failures = [episode.terminated for episode in episodes]
        else:
            oracle.learn_endings(new_endings, earned, episodes)
            failures = [oracle.is_terminal_failure(episode) for episode in episodes]

        episodes = [_as_pursued(episode, layout) for episode in episodes]
        step_data = {RESIDUAL: residuals} if residuals.any() else {}
        step_data |= self.hooks.store(episodes, self.replay_rng)
        self.buffer.add_all(
            states=np.concatenate([episode.states for episode in episodes]),
            actions=np.concatenate([episode.actions for episode in episodes]),
            lengths=np.array([len(episode) for episode in episodes]),
            dead_ends=np.array(failures),
            infos=Pairs.of(episodes, layout).infos if oracle.reads_info else None,
            step_data=step_data,
        )
        return Collected(
            steps=sum(map(len, episodes)),
            episodes=len(episodes),
            successes=sum(bool(episode.successes[-1]) for episode in episodes),
            goals_moved=self._count_moved_goals(episodes),
        )

    def examine_rewards(self, logged: list[Episode]) -> None:
        self._examine(Pairs.of(logged[:_EPISODES_TO_EXAMINE], self._task.layout))

    def examine_stored_steps(self) -> None:
        """A resumed run may sample before it rolls out, so its buffer must inform the oracle."""
        if not self.oracle.is_ready:
            self._examine(_pairs(self.buffer.draw(_STEPS_TO_EXAMINE, np.random.default_rng(0))))

    def trusts_rewards_of(self, logged: list[Episode]) -> bool:
        """Whether logged episodes have recorded rewards, and those are the task's too."""
        oracle = self.oracle
        if np.isnan(logged[0].rewards[0]):
            return False
        return oracle.trusts(oracle.residuals_of(*logged), Pairs.of(logged, self._task.layout))

    def as_judged(self, brought: list[Episode], holds: Brought) -> list[Episode]:
        """Logged or kept episodes with this task's rewards and successes, all in one call."""
        if not brought:
            return []
        if not self.oracle.is_ready:
            self.examine_rewards(brought)
        task = self._task
        pairs = Pairs.of(brought, task.layout)
        earned = self.oracle.rewards(*pairs)
        reached = earned >= task.scales.goal_reward
        if task.tolerance:
            reached = is_within(pairs.achieved - pairs.desired, task.tolerance)
        rewards = earned
        if holds != "nothing":
            given = np.concatenate([episode.rewards for episode in brought])
            rewards = given + earned if holds == "residuals" else given
        ends = np.cumsum([*map(len, brought)])
        judged = []
        for episode, end in zip(brought, ends, strict=True):
            own = slice(end - len(episode), end)
            judged.append(replace(episode, rewards=rewards[own], successes=reached[own]))
        return judged

    def find_residuals(self, demos: ReplayBuffer) -> None:
        """Store the goal-independent rewards of demonstrations whose rewards were recorded."""
        if demos.has_step_data(REWARD):
            steps = demos.steps_since(0)
            pairs = _pairs(steps)
            next_goals = steps.desired_at(steps.t + 1)
            residuals = self.oracle.residuals(pairs, next_goals, steps.read(REWARD))
            if self.oracle.trusts(residuals, pairs):
                steps.write(RESIDUAL, residuals)
        elif self._task.has_residuals:
            warn(
                f"{self._task.name}'s step gives rewards beyond compute_reward, and the "
                "demonstrations have no `reward`, so they are replayed without that part."
            )

    def close(self) -> None:
        self.buffer.release()
        for env in self.envs:
            env.close()

    def state_dict(self) -> State:
        return {
            "buffer": self.buffer.state_dict(),
            "reward_range": vars(self.sampler.reward_range),
            "plugins": self.hooks.state_dict(),
            "wrappers": [saved_wrappers(env) for env in self.envs],
            "streams": {name: rng.bit_generator.state for name, rng in self._streams().items()},
        }

    def load_state_dict(self, state: State) -> None:
        self.buffer.load_state_dict(state["buffer"])
        vars(self.sampler.reward_range).update(state["reward_range"])
        self.hooks.load_state_dict(state["plugins"])
        for env, wrappers in zip(self.envs, state["wrappers"], strict=False):
            restore_wrappers(env, wrappers)
        for name, rng in self._streams().items():
            rng.bit_generator.state = state["streams"][name]

    def take_streams_of(self, other: "Worker") -> None:
        for own, its in zip(self._streams().values(), other._streams().values(), strict=True):
            own.bit_generator.state = its.bit_generator.state

    def _streams(self) -> dict[str, np.random.Generator]:
        return {
            "RESETS": self.reset_rng,
            "EXPLORATION": self.exploration_rng,
            "REPLAY": self.replay_rng,
        }

    def _count_moved_goals(self, episodes: list[Episode]) -> int:
        """Count the episodes whose achieved goal moved far enough to change the reward."""
        achieved = self._task.layout.achieved
        start = np.array([episode.states[0, achieved] for episode in episodes])
        end = np.array([episode.states[-1, achieved] for episode in episodes])
        last_infos = [episode.infos[-1] for episode in episodes if episode.infos is not None]
        infos = np.array(last_infos, object) if last_infos else None
        for_the_start = self.oracle.rewards(end, start, infos)
        for_the_end = self.oracle.rewards(end, end, infos)
        least = _SMALLEST_REWARD_CHANGE * self._task.scales.reward
        return int(np.count_nonzero(abs(for_the_end - for_the_start) > least))

    def _examine(self, pairs: Pairs) -> None:
        self.envs[0].unwrapped.reset(seed=0)  # a reward may read what only a reset sets up
        self.oracle.examine(pairs)

    def _rewards(self, achieved: Array, desired: Array, infos: Array | None = None) -> Array:
        return self.oracle.rewards(achieved, desired, infos)


def of_all_workers(own: list[Any], world: World) -> list[Any]:
    """Gather a value from every worker, given those of this rank's workers. Collective."""
    return [value for of_rank in world.gather(own) for value in of_rank]


def columns_of_plugins(workers: Sequence[Worker], world: World) -> dict[str, float]:
    """Return the mean of the metrics that the workers' plugins report. Collective."""
    if not workers[0].hooks.having["columns"]:
        return {}
    rows = of_all_workers([worker.hooks.columns() for worker in workers], world)
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}


def _as_pursued(episode: Episode, layout: Layout) -> Episode:
    if episode.chosen_goal is None:
        return episode
    states = episode.states.copy()
    states[:, layout.desired] = episode.chosen_goal
    return replace(episode, states=states)


def _pairs(steps: Steps) -> Pairs:
    return Pairs(steps.achieved_at(steps.t + 1), steps.desired_at(steps.t), steps.infos)
