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
from her.envs.judge import Judge
from her.envs.task import Task
from her.plugins.loading import Recipe
from her.plugins.views import WorkerView
from her.plugins.worker_hooks import WorkerHooks
from her.plugins.wrapper_state import restore_wrappers, saved_wrappers
from her.replay.buffer import RESIDUAL, REWARD, ReplayBuffer, Steps
from her.replay.relabel import Relabeller, Transitions
from her.replay.rewards import Rewarder, RewardRange
from her.training.exploration import Exploration
from her.training.replica import Replica

# More episodes a cycle are rolled out in rounds: each environment costs memory and start-up time.
_MOST_ENVS = 4
_SMALLEST_REWARD_CHANGE = 1e-3  # in reward units


class Worker:
    def __init__(self, index: int, task: Task, plugins: Sequence[Recipe], replica: Replica) -> None:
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
        self.replay_rng = self._streams[Purpose.REPLAY]
        self.hooks = hooks = WorkerHooks(plugins, run)
        replica.hand_over(hooks)
        self.envs = task.build_some(min(config.episodes_per_worker, _MOST_ENVS))
        hooks.attach(WorkerView(index, self.buffer, self.envs[0], self._rewards))
        self.envs = [hooks.wrap(env) for env in self.envs]
        self.judge, self.reward_range = Judge(task, self.envs[0]), RewardRange()
        rewarder = Rewarder(
            self.judge, run.endings, config.dead_end_cost, hooks.reshape, self.reward_range
        )
        cut_return = hooks.cut_return if hooks.having["cut_return"] else None
        self._relabel = Relabeller(
            hooks.relabel, rewarder, config.replay_k, int(config.n_step), cut_return
        )

    def plan_episode(self, noise_eps: float, random_eps: float) -> tuple[int, Exploration]:
        """The reset seed and the noise of the worker's next episode."""
        (seed,) = draw_seeds(self._streams[Purpose.RESETS], 1)
        rng = self._streams[Purpose.EXPLORATION]
        return seed, Exploration(self._task, noise_eps, random_eps, self.hooks, rng)

    def store(self, episode: Episode, endings: Endings) -> Episode:
        """Keep the episode, and add it to `endings`. Returns it with its successes."""
        judge, layout = self.judge, self._task.layout
        judge.examine(pairs := Pairs.of([episode], layout))
        if self._is_unchecked and not self.buffer.end:
            refuse_an_ignored_goal(judge, pairs)
        episode = judge.with_successes(episode, self._endings)
        residuals, is_failure = judge.residuals_of(episode), judge.is_terminal_failure(episode)
        outcome = {"terminated": episode.terminated, "succeeded": episode.successes[-1]}
        endings.include(episode.rewards - residuals, **outcome)
        self.reward_range.include(episode.rewards - residuals)
        if episode.chosen_goal is not None:
            episode = replace(episode, states=episode.states.copy())
            episode.states[:, layout.desired] = episode.chosen_goal
        notes = {RESIDUAL: residuals} if residuals.any() else {}
        self.buffer.add(
            episode.states,
            episode.actions,
            dead_end=is_failure,
            infos=episode.infos if judge.reads_info else None,
            notes=notes | self.hooks.store(episode, self.replay_rng),
        )
        return episode

    def find_residuals(self, demos: ReplayBuffer) -> None:
        """Of demonstrations, where their rewards were recorded."""
        if demos.has_note(REWARD):
            steps = demos.steps_since(0)
            next_goals = steps.desired_at(steps.t + 1)
            steps.write(
                RESIDUAL, self.judge.residuals(_pairs(steps), next_goals, steps.read(REWARD))
            )
        elif self._task.has_residuals:
            warn(
                f"{self._task.name}'s step gives rewards beyond compute_reward, and the "
                "demonstrations have no `reward`, so they are replayed without that part."
            )

    def sample(self, count: int) -> Transitions:
        return self.replay(self.hooks.draw(self.buffer, count, self.replay_rng), self.replay_rng)

    def replay(self, steps: Steps, rng: np.random.Generator) -> Transitions:
        if not self.judge.is_ready:  # a resumed run may sample before it rolls out
            self.envs[0].unwrapped.reset(seed=0)  # a reward may read what only a reset sets up
            self.judge.examine(_pairs(self.buffer.draw(200, np.random.default_rng(0))))
        transitions = self._relabel(steps, rng)
        self.hooks.transform(transitions, rng)
        return transitions

    def moved_goal(self, episode: Episode) -> bool:
        """Whether the achieved goal ended so far from its start that the reward can tell."""
        start_and_end = episode.states[[0, -1], self._task.layout.achieved]
        last_step = Pairs.of([episode], self._task.layout).take([-1, -1], start_and_end)
        change = np.ptp(self.judge.rewards(*last_step))
        return bool(change > _SMALLEST_REWARD_CHANGE * self._task.scales.reward)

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

    def _rewards(self, achieved: Array, desired: Array, infos: Array | None = None) -> Array:
        return self.judge.rewards(achieved, desired, infos)


def _pairs(steps: Steps) -> Pairs:
    return Pairs(steps.achieved_at(steps.t + 1), steps.desired_at(steps.t), steps.infos)
