"""A worker: its own environments, random streams and buffer. It does not know its rank."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from her.base.arrays import Array, State
from her.base.notices import warn
from her.base.seeding import Purpose, draw_seeds, stream
from her.envs.episodes import Episode
from her.envs.reward_audit import RewardAudit
from her.envs.reward_range import RewardRange
from her.envs.task import Task
from her.plugins.loading import Recipe
from her.plugins.views import RunView, WorkerView
from her.plugins.worker_hooks import WorkerHooks
from her.plugins.wrapper_state import restore_wrappers, saved_wrappers
from her.replay.buffer import RESIDUAL, REWARD, ReplayBuffer, Steps
from her.replay.relabel import Relabeller, Transitions
from her.training.exploration import Exploration

# More episodes a cycle are played in rounds: each environment costs memory and start-up time.
_MOST_ENVS = 4
_SMALLEST_REWARD_CHANGE = 1e-3  # in reward units


class Worker:
    def __init__(self, index: int, task: Task, plugins: Sequence[Recipe], run: RunView) -> None:
        self.index, self._task, config = index, task, run.config
        self.buffer = ReplayBuffer(
            task.layout,
            config.buffer_size,
            task.horizon,
            infos=task.reads_info,
            dtype=task.scales.dtype,
        )
        self.reward_range, self.audit = RewardRange(), RewardAudit(task)
        if task.scales.ends_at_goal and task.scales.hit_and_miss and not task.termination_style:
            self.reward_range.lowest_ending_in_success = task.scales.hit_and_miss[0]
        self._streams = {
            purpose: stream(config.seed, purpose, index)
            for purpose in (Purpose.RESETS, Purpose.EXPLORATION, Purpose.REPLAY)
        }
        self.replay_rng = self._streams[Purpose.REPLAY]
        self.hooks = hooks = WorkerHooks(plugins, run)
        self.envs = task.build_some(min(config.episodes_per_worker, _MOST_ENVS))
        hooks.attach(WorkerView(index, self.buffer, self.envs[0], self._judge))
        self.envs = [hooks.wrap(env) for env in self.envs]
        self._relabel = Relabeller(
            self._judge,
            self.reward_range,
            hooks.relabel,
            config.replay_k,
            float(config.gamma),
            int(config.n_step),
            reshape=hooks.reshape if hooks.having["reshape"] else None,
            cut_return=hooks.cut_return if hooks.having["cut_return"] else None,
        )

    def plan_episode(self, noise_eps: float, random_eps: float) -> tuple[int, Exploration]:
        """The reset seed and the noise of the worker's next episode."""
        (seed,) = draw_seeds(self._streams[Purpose.RESETS], 1)
        rng = self._streams[Purpose.EXPLORATION]
        return seed, Exploration(self._task, noise_eps, random_eps, self.hooks, rng)

    def store(self, episodes: list[Episode]) -> Transitions:
        """Keep the episodes. Returns each of their steps once, relabelled as in training."""
        end_before = self.buffer.end
        for episode in episodes:
            # An ending is recomputed for each new goal if the goal was its cause.
            unexplained = episode.terminated and not self._goal_ended(episode)
            succeeded = bool(episode.successes[-1])
            assert episode.residuals is not None
            notes = {RESIDUAL: episode.residuals} if episode.residuals.any() else {}
            self.reward_range.include_episode(
                episode.rewards - episode.residuals, ended_by_success=unexplained and succeeded
            )
            if episode.chosen_goal is not None:
                episode = replace(episode, states=episode.states.copy())
                episode.states[:, self._task.layout.desired] = episode.chosen_goal
            self.buffer.add(
                episode.states,
                episode.actions,
                dead_end=unexplained and not succeeded,
                infos=episode.infos,
                notes=notes | self.hooks.store(episode, self.replay_rng),
            )
        return self.replay(self.buffer.steps_since(end_before), self.replay_rng)

    def find_residuals(self, demos: ReplayBuffer) -> None:
        """Of demonstrations whose rewards were recorded."""
        if demos.has_note(REWARD):
            steps = demos.steps_since(0)
            paid, achieved = steps.read(REWARD), steps.achieved_at(steps.t + 1)
            old, new = (
                self._judge(achieved, steps.desired_at(steps.t + n), None)[0] for n in (0, 1)
            )
            explained = self.audit.agree(paid, old) | self.audit.agree(paid, new)
            steps.write(RESIDUAL, np.where(explained, 0, paid - old))
        elif self.audit.has_residuals:
            warn(
                f"The steps of {self._task.name} pay more than its compute_reward says, and the "
                "demonstrations have no `reward`, so they are replayed without that part."
            )

    def sample(self, count: int) -> Transitions:
        return self.replay(self.hooks.draw(self.buffer, count, self.replay_rng), self.replay_rng)

    def replay(self, steps: Steps, rng: np.random.Generator) -> Transitions:
        transitions = self._relabel(steps, rng)
        self.hooks.transform(transitions, rng)
        return transitions

    def moved_goal(self, episode: Episode) -> bool:
        """Whether the achieved goal ended so far from its start that the reward can tell."""
        achieved = episode.states[:, self._task.layout.achieved]
        at_start, at_end = self._judge(achieved[[-1, -1]], achieved[[0, -1]], _last_infos(episode))[
            0
        ]
        return bool(abs(at_start - at_end) > _SMALLEST_REWARD_CHANGE * self._task.scales.reward)

    def close(self) -> None:
        self.buffer.release()
        for env in self.envs:
            env.close()

    def state_dict(self) -> State:
        return {
            "buffer": self.buffer.state_dict(),
            "reward_range": self.reward_range.state_dict(),
            "audit": self.audit.state_dict(),
            "plugins": self.hooks.state_dict(),
            "wrappers": [saved_wrappers(env) for env in self.envs],
            "streams": {name.name: rng.bit_generator.state for name, rng in self._streams.items()},
        }

    def load_state_dict(self, state: State) -> None:
        self.buffer.load_state_dict(state["buffer"])
        self.reward_range.load_state_dict(state["reward_range"])
        if state["audit"]:
            self.audit.load_state_dict(state["audit"])
        self.hooks.load_state_dict(state["plugins"])
        for env, wrappers in zip(self.envs, state["wrappers"], strict=False):
            restore_wrappers(env, wrappers)
        for purpose, rng in self._streams.items():
            rng.bit_generator.state = state["streams"][purpose.name]

    def _judge(self, achieved: Array, desired: Array, infos: Array | None) -> tuple[Array, Array]:
        pairs = (self.envs[0], achieved, desired, infos)
        return self._task.rewards(*pairs), self._task.terminations(*pairs)

    def _goal_ended(self, episode: Episode) -> bool:
        """Whether `compute_terminated` accounts for the ending, by the goal before or after it."""
        layout, states = self._task.layout, episode.states
        achieved, desired = states[[-1, -1], layout.achieved], states[-2:, layout.desired]
        return bool(self._judge(achieved, desired, _last_infos(episode))[1].any())


def _last_infos(episode: Episode) -> Array | None:
    """The last step's info, twice: to judge that step against two goals."""
    return None if episode.infos is None else episode.infos[[-1, -1]]
