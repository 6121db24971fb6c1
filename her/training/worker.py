"""A worker: its own environments, random streams and buffer. It does not know its rank."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from her.base.arrays import Array, State
from her.base.notices import warn
from her.base.seeding import Purpose, draw_seeds, stream
from her.envs.checks.rewards import refuse_an_ignored_goal
from her.envs.endings import Endings
from her.envs.episodes import Episode
from her.envs.goal_functions import Pairs
from her.envs.reward_oracle import RewardOracle
from her.envs.spaces.layout import Layout
from her.envs.task import Task
from her.plugins.loading import PluginSpec
from her.plugins.views import WorkerView
from her.plugins.worker_hooks import WorkerHooks
from her.plugins.wrapper_state import restore_wrappers, saved_wrappers
from her.replay.buffer import RESIDUAL, REWARD, ReplayBuffer, Steps
from her.replay.relabel import Relabeller, Transitions
from her.replay.rewards import Rewarder, RewardRange
from her.training.exploration import Explorer
from her.training.replica import Replica

# More episodes a cycle are rolled out in rounds: each environment costs memory and start-up time.
_MOST_ENVS = 4
_EPISODES_TO_EXAMINE = 10
_SMALLEST_REWARD_CHANGE = 1e-3  # in reward units


class Worker:
    def __init__(
        self, index: int, task: Task, plugins: Sequence[PluginSpec], replica: Replica
    ) -> None:
        run = replica.run
        self.index, self._task, self._endings, config = index, task, run.endings, run.config
        self.buffer = ReplayBuffer(
            task.layout, config.buffer_size, task.horizon, dtype=task.scales.dtype
        )
        self._streams = {
            purpose: stream(config.seed, purpose, index)
            for purpose in (Purpose.RESETS, Purpose.EXPLORATION, Purpose.REPLAY)
        }
        self._is_unchecked = bool(config.init_from)  # a warm start has had no start-up check
        self._has_logs = bool(config.dataset)
        self.replay_rng = self._streams[Purpose.REPLAY]
        self.hooks = hooks = WorkerHooks(plugins, run)
        replica.hand_over(hooks)
        self.envs = task.build_some(min(config.episodes_per_worker, config.num_envs or _MOST_ENVS))
        hooks.attach(WorkerView(index, self.buffer, self.envs[0], self._rewards))
        self.envs = [hooks.wrap(env) for env in self.envs]
        self.oracle, self.reward_range = RewardOracle(task, self.envs[0]), RewardRange()
        rewarder = Rewarder(
            self.oracle, run.endings, config.dead_end_cost, hooks.reshape, self.reward_range
        )
        cut_return = hooks.cut_return if hooks.having["cut_return"] else None
        self._relabel = Relabeller(
            hooks.relabel,
            rewarder,
            config.replay_k,
            int(config.n_step),
            cut_return,
            keeps_one_step=replica.hooks.needs_one_step,
        )

    @property
    def needs_infos(self) -> bool:
        """Keeping each step's `info` would take a batched simulator most of its time."""
        has_own_hook = any(not one.spec.is_built_in for one in self.hooks.having["store"])
        return self.oracle.reads_info or has_own_hook or bool(self.hooks.having["wrap"])

    def plan_episodes(self, count: int) -> tuple[list[int], Explorer]:
        """The reset seeds of the worker's next episodes, and where their noise comes from."""
        explorer = self.hooks, self._streams[Purpose.EXPLORATION], count
        return draw_seeds(self._streams[Purpose.RESETS], count), explorer

    def store(self, episodes: list[Episode], endings: Endings) -> list[Episode]:
        """Keep the episodes, and add them to `endings`. Returns them with their successes."""
        oracle, layout = self.oracle, self._task.layout
        oracle.examine(pairs := Pairs.of(episodes[:1], layout))
        if self._is_unchecked and not self.buffer.end:
            refuse_an_ignored_goal(oracle, pairs)
        episodes = [oracle.with_successes(episode, self._endings) for episode in episodes]
        residuals = oracle.residuals_of(*episodes)
        earned = np.concatenate([one.rewards for one in episodes]) - residuals
        self.reward_range.include(earned)
        if self._has_logs:  # they say which episodes failed, and not which ended in success
            failures = np.array([one.terminated for one in episodes])
        else:
            oracle.learn_endings(endings, earned, episodes)
            failures = np.array([*map(oracle.is_terminal_failure, episodes)])
        episodes = [_as_pursued(one, layout) for one in episodes]
        notes = {RESIDUAL: residuals} if residuals.any() else {}
        notes |= self.hooks.store(episodes, self.replay_rng)
        self.buffer.add_all(
            np.concatenate([one.states for one in episodes]),
            np.concatenate([one.actions for one in episodes]),
            np.array([*map(len, episodes)]),
            failures,
            Pairs.of(episodes, layout).infos if oracle.reads_info else None,
            notes,
        )
        return episodes

    def examine_rewards(self, logged: list[Episode]) -> None:
        self._prepare_oracle(Pairs.of(logged[:_EPISODES_TO_EXAMINE], self._task.layout))

    def with_rewards(self, logged: list[Episode]) -> list[Episode]:
        """Logged episodes with the task's rewards, unless the recorded ones are the task's too."""
        oracle, layout = self.oracle, self._task.layout
        is_recorded = not np.isnan(logged[0].rewards[0])
        if is_recorded and oracle.trusts(oracle.residuals_of(*logged), Pairs.of(logged, layout)):
            return logged
        return [replace(x, rewards=oracle.rewards(*Pairs.of([x], layout))) for x in logged]

    def find_residuals(self, demos: ReplayBuffer) -> None:
        """Store the goal-independent rewards of demonstrations whose rewards were recorded."""
        if demos.has_note(REWARD):
            steps = demos.steps_since(0)
            pairs, next_goals = _pairs(steps), steps.desired_at(steps.t + 1)
            residuals = self.oracle.residuals(pairs, next_goals, steps.read(REWARD))
            if self.oracle.trusts(residuals, pairs):
                steps.write(RESIDUAL, residuals)
        elif self._task.has_residuals:
            warn(
                f"{self._task.name}'s step gives rewards beyond compute_reward, and the "
                "demonstrations have no `reward`, so they are replayed without that part."
            )

    def sample(self, count: int) -> Transitions:
        return self.replay(self.hooks.draw(self.buffer, count, self.replay_rng), self.replay_rng)

    def replay(self, steps: Steps, rng: np.random.Generator) -> Transitions:
        if not self.oracle.is_ready:  # a resumed run may sample before it rolls out
            self._prepare_oracle(_pairs(self.buffer.draw(200, np.random.default_rng(0))))
        transitions = self._relabel(steps, rng)
        self.hooks.transform(transitions, rng)
        return transitions

    def count_moved_goals(self, episodes: list[Episode]) -> int:
        """Count the episodes whose achieved goal moved far enough to change the reward."""
        achieved = self._task.layout.achieved
        start, end = (np.array([one.states[t, achieved] for one in episodes]) for t in (0, -1))
        infos = np.array([one.infos[-1] for one in episodes if one.infos is not None], object)
        before, after = (
            self.oracle.rewards(end, x, infos if len(infos) else None) for x in (start, end)
        )
        least = _SMALLEST_REWARD_CHANGE * self._task.scales.reward
        return int(np.count_nonzero(abs(after - before) > least))

    def close(self) -> None:
        self.buffer.release()
        for env in self.envs:
            env.close()

    def state_dict(self) -> State:
        return {
            "buffer": self.buffer.state_dict(),
            "reward_range": vars(self.reward_range),
            "plugins": self.hooks.state_dict(),
            "wrappers": [saved_wrappers(env) for env in self.envs],
            "streams": {name.name: rng.bit_generator.state for name, rng in self._streams.items()},
        }

    def load_state_dict(self, state: State) -> None:
        self.buffer.load_state_dict(state["buffer"])
        vars(self.reward_range).update(state["reward_range"])
        self.hooks.load_state_dict(state["plugins"])
        for env, wrappers in zip(self.envs, state["wrappers"], strict=False):
            restore_wrappers(env, wrappers)
        for purpose, rng in self._streams.items():
            rng.bit_generator.state = state["streams"][purpose.name]

    def _prepare_oracle(self, pairs: Pairs) -> None:
        self.envs[0].unwrapped.reset(seed=0)  # a reward may read what only a reset sets up
        self.oracle.examine(pairs)

    def _rewards(self, achieved: Array, desired: Array, infos: Array | None = None) -> Array:
        return self.oracle.rewards(achieved, desired, infos)


def _as_pursued(episode: Episode, layout: Layout) -> Episode:
    if episode.chosen_goal is None:
        return episode
    states = episode.states.copy()
    states[:, layout.desired] = episode.chosen_goal
    return replace(episode, states=states)


def _pairs(steps: Steps) -> Pairs:
    return Pairs(steps.achieved_at(steps.t + 1), steps.desired_at(steps.t), steps.infos)
