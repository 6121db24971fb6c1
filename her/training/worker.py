"""A worker: its own environments, random streams and buffer. It does not know its rank."""

import numpy as np

from her.base.arrays import Array, State
from her.base.seeding import Purpose, draw_seeds, stream
from her.config.settings import Config
from her.envs.episodes import Episode
from her.envs.reward_range import RewardRange
from her.envs.task import Task
from her.plugins.built_in import shapings_for
from her.plugins.fetch.coasting import Coasting
from her.plugins.fetch.symmetry import Symmetry
from her.plugins.moving_share import draw_preferring_moves
from her.plugins.strategy import Context, WorkerStrategy
from her.replay.buffer import ReplayBuffer, Steps
from her.replay.relabel import Relabeller, Transitions
from her.training.exploration import Exploration

# More episodes a cycle are played in rounds: each environment costs memory and start-up time.
_MOST_ENVS = 4
_SMALLEST_REWARD_CHANGE = 1e-3


class Worker:
    def __init__(
        self, index: int, config: Config, task: Task, context: Context, demos: ReplayBuffer | None
    ) -> None:
        self.index, self._config, self._task = index, config, task
        self.envs = [task.build() for _ in range(min(config.episodes_per_worker, _MOST_ENVS))]
        if config.coast:
            self.envs = [Coasting(env) for env in self.envs]
        self.buffer = ReplayBuffer(
            task.layout, config.buffer_size, task.horizon, infos=task.reads_info
        )
        self._demos = demos
        self.reward_range = RewardRange()
        self.strategy = WorkerStrategy(config, context)
        self._streams = {
            purpose: stream(config.seed, purpose, index)
            for purpose in (Purpose.RESETS, Purpose.EXPLORATION, Purpose.REPLAY)
        }
        self._relabel = Relabeller(
            task,
            self.envs[0],
            self.reward_range,
            self.strategy,
            config.replay_k,
            config.gamma,
            config.n_step,
            shapings_for(config, task.layout, self.reward_range),
        )
        self._symmetry = (
            Symmetry(self.envs[0], task.layout, mirror=config.mirror, rotations=config.rotations)
            if config.mirror or config.rotations > 1
            else None
        )

    def plan_episode(self) -> tuple[int, Exploration]:
        """The reset seed and the noise of the worker's next episode."""
        (seed,) = draw_seeds(self._streams[Purpose.RESETS], 1)
        return seed, Exploration(self._config, self._task, self._streams[Purpose.EXPLORATION])

    def store(self, episodes: list[Episode]) -> Transitions:
        """Keep the episodes. Returns each of their steps once, relabelled as in training."""
        end_before = self.buffer.end
        for episode in episodes:
            # An ending is recomputed for each new goal if the goal was its cause.
            unexplained = episode.terminated and not self._goal_ended(episode)
            succeeded = bool(episode.successes[-1])
            self.reward_range.include_episode(
                episode.rewards, ended_by_success=unexplained and succeeded
            )
            self.buffer.add(
                episode.states,
                episode.actions,
                dead_end=unexplained and not succeeded,
                infos=episode.infos,
            )
        return self._transitions(self.buffer.steps_since(end_before))

    def sample(self, count: int) -> Transitions:
        rng, share = self._streams[Purpose.REPLAY], self._config.moving_share
        if share:
            return self._transitions(draw_preferring_moves(self.buffer, count, share, rng))
        return self._transitions(self.buffer.draw(count, rng))

    def sample_demos(self, count: int) -> Transitions:
        assert self._demos is not None
        return self._transitions(self._demos.draw(count, self._streams[Purpose.REPLAY]))

    def noise(self, shape: tuple[int, ...]) -> Array:
        """Standard normal numbers, for the losses."""
        return self._streams[Purpose.REPLAY].standard_normal(shape, np.float32)

    def moved_goal(self, episode: Episode) -> bool:
        """Whether the achieved goal ended so far from its start that the reward can tell."""
        achieved = episode.states[:, self._task.layout.achieved]
        at_start, at_end = self._task.rewards(
            self.envs[0], achieved[[-1, -1]], achieved[[0, -1]], _last_infos(episode)
        )
        return bool(abs(at_start - at_end) > _SMALLEST_REWARD_CHANGE)

    def close(self) -> None:
        for env in self.envs:
            env.close()

    def state_dict(self) -> State:
        return {
            "buffer": self.buffer.state_dict(),
            "reward_range": self.reward_range.state_dict(),
            "strategy": self.strategy.state_dict(),
            "streams": {name.name: rng.bit_generator.state for name, rng in self._streams.items()},
        }

    def load_state_dict(self, state: State) -> None:
        self.buffer.load_state_dict(state["buffer"])
        self.reward_range.load_state_dict(state["reward_range"])
        self.strategy.load_state_dict(state["strategy"])
        for purpose, rng in self._streams.items():
            rng.bit_generator.state = state["streams"][purpose.name]

    def _transitions(self, steps: Steps) -> Transitions:
        rng = self._streams[Purpose.REPLAY]
        transitions = self._relabel(steps, rng)
        if self._symmetry:
            self._symmetry(transitions, rng)
        return transitions

    def _goal_ended(self, episode: Episode) -> bool:
        """Whether `compute_terminated` accounts for the ending, by the goal before or after it."""
        layout, states = self._task.layout, episode.states
        achieved, desired = states[[-1, -1], layout.achieved], states[-2:, layout.desired]
        ended = self._task.terminations(self.envs[0], achieved, desired, _last_infos(episode))
        return bool(np.any(ended))


def _last_infos(episode: Episode) -> Array | None:
    """The last step's info, twice: to judge that step against two goals."""
    return None if episode.infos is None else episode.infos[[-1, -1]]
