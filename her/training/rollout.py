"""A round of training episodes: the actor and its noise roll them out, and workers store them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch

from her.agent.inputs import clipped
from her.agent.state import PolicyState
from her.base.arrays import Array
from her.base.errors import InputError
from her.base.seeding import draw_seeds, seeded_torch
from her.envs.building.make import Env
from her.envs.episodes import Episode, run_episodes
from her.envs.scales import Endings
from her.envs.spaces.past import Past
from her.envs.task import Task
from her.store.logs.episodes import Logs
from her.training.counters import Collected, pace_after
from her.training.planner import Trial
from her.training.replica import Replica
from her.training.worker import Worker
from mpi_utils.guard import agree_on
from mpi_utils.reduce import gather_by_worker
from mpi_utils.world import World

Round = dict[Worker, list[Episode]]
_LOGGED_STEPS_AT_ONCE = 2**13  # for each worker, so that the arrays in between fit in a cache
_LOGGED_STEPS_TO_JUDGE = 50_000  # by which a dataset's recorded rewards are trusted or not


class Assignment(NamedTuple):
    """Episodes that a worker rolls out in one of its environments."""

    worker: Worker
    env: Env
    n_episodes: int  # more than one only in a batched simulator


class Report(NamedTuple):
    """What a worker's new episodes add to the statistics that all ranks share."""

    collected: Array
    reward_range: Array
    endings: Array
    outcomes: Array  # these three are the planner's `Trial`
    stall: Array
    passes: Array
    input_sums: Array


class Rollout:
    """Collects the episodes of one rank's workers."""

    def __init__(self, workers: list[Worker], replica: Replica, world: World, task: Task) -> None:
        self._workers = workers
        self._replica = replica
        self._world = world
        self._task = task
        self._settings = replica.run.config
        self._failure: Exception | None = None
        # A group shares its calls to the actor. That is faster, but the last bits of a row depend
        # on the rows around it, so in exact mode each worker is a group of its own.
        can_share = task.instances == "side by side" and not task.batch_rows
        is_one_group = can_share and not self._settings.exact
        self._groups = [workers] if is_one_group else [[worker] for worker in workers]
        if replica.demos:  # the normaliser sees them before any episode
            steps = replica.demos.buffer.steps_since(0)
            past = steps.past_at(steps.t, 1) if self._settings.history > 1 else None
            self._add_input_sums(self._input_sums(steps.states_at(steps.t), past))

    def run(self, env_steps: int) -> Round:
        """Roll out `--episodes-per-worker` episodes for each worker, after so many steps.

        If a task with one instance raises, this returns what there is, to be stored first.
        """
        episodes: Round = {worker: [] for worker in self._workers}
        random_factor = pace_after(self._settings, env_steps).random_factor
        try:
            for group in self._groups:
                while len(episodes[group[0]]) < self._settings.episodes_per_worker:
                    assignments = self._assign(group, n_done=len(episodes[group[0]]))
                    self._run_in_lock_step(assignments, random_factor, episodes)
        except Exception as error:
            if not self._task.is_single:
                raise
            self._failure = error
        return episodes

    def raise_any_failure(self) -> None:
        """Raise on all ranks what `run` has held back on any. Collective."""
        if not self._task.is_single:
            return
        failure = self._failure
        self._failure = None
        with agree_on(Exception, self._world):
            if failure:
                raise failure

    def store(self, episodes: Round) -> Collected:
        """Each worker stores its episodes, and all ranks pool their statistics. Collective."""
        reports = [self._store(worker, own) for worker, own in episodes.items()]
        rows = [np.hstack(report) for report in reports]
        table = gather_by_worker(self._world, self._settings.num_workers, rows)
        ends = np.cumsum([len(part) for part in reports[0][:-1]])
        of_all = Report(*np.split(table, ends, axis=1))  # each part has a row for each worker
        self._replica.reward_range.include(of_all.reward_range)
        for row in of_all.endings:
            self._replica.run.endings.merge(row)
        self._add_input_sums(of_all.input_sums.sum(axis=0))
        collected = Collected(*map(int, of_all.collected.sum(axis=0)))
        trials = Trial(of_all.outcomes, of_all.stall, of_all.passes)
        self._replica.planner.add_round(collected.steps, trials)
        return collected

    def store_dataset(self, logs: Logs) -> None:
        """Divide a dataset's episodes among the workers. They count as no steps. Collective."""
        n_workers = self._settings.num_workers
        with agree_on(InputError, self._world):
            stride = math.ceil(logs.lengths.sum() / _LOGGED_STEPS_TO_JUDGE)
            sample = [*map(logs.episode, range(0, len(logs), stride))]
            for worker in self._workers:
                worker.examine_rewards(sample)
                worker.buffer.reserve(int((logs.lengths[worker.index :: n_workers] + 1).sum()))
            is_trusted = self._workers[0].trusts_rewards_of(sample)
        per_round = n_workers * math.ceil(_LOGGED_STEPS_AT_ONCE / logs.lengths.max())
        for first in range(0, len(logs), per_round):
            indices = range(len(logs))[first : first + per_round]
            episodes = {}
            with agree_on(InputError, self._world):
                for worker in self._workers:
                    own = [*map(logs.episode, indices[worker.index :: n_workers])]
                    episodes[worker] = worker.as_judged(own, "rewards" if is_trusted else "nothing")
            self.store(episodes)

    def store_kept(self, kept: Mapping[Worker, Iterator[Episode]]) -> None:
        """Store the episodes of earlier buffers, under this task's rewards. Collective."""
        per_round = math.ceil(_LOGGED_STEPS_AT_ONCE / self._task.horizon)
        while True:
            with agree_on(InputError, self._world):
                episodes = {
                    worker: worker.as_judged([*islice(own, per_round)], "residuals")
                    for worker, own in kept.items()
                }
            if not self._world.any(any(episodes.values())):
                return
            self.store(episodes)

    def _assign(self, group: list[Worker], n_done: int) -> list[Assignment]:
        n_missing = self._settings.episodes_per_worker - n_done
        per_env = min(n_missing, self._task.batch_rows or 1)
        return [
            Assignment(worker, env, per_env) for worker in group for env in worker.envs[:n_missing]
        ]

    def _run_in_lock_step(
        self, assignments: list[Assignment], random_factor: float, into: Round
    ) -> None:
        seeds = []
        is_guided = []
        for worker, _, n_episodes in assignments:
            seeds += draw_seeds(worker.reset_rng, n_episodes)
            is_guided += self._replica.planner.choose_guided(n_episodes, worker.exploration_rng)
        noise = self._replica.noise
        exploration = Exploration(
            self._task,
            assignments,
            noise_eps=noise.noise_eps if self._replica.learner.algorithm.adds_action_noise else 0,
            random_eps=noise.random_eps * random_factor,
            correlation=self._settings.noise_correlation,
        )

        def keep(episodes: list[Episode]) -> None:
            for index, episode in enumerate(episodes):
                goal = exploration.goals.get(index)
                episode = replace(episode, chosen_goal=goal, was_guided=is_guided[index])
                into[exploration.owners[index]].append(episode)

        state = self._replica.policy.new_state(len(seeds))
        with seeded_torch(seeds[0]):  # for an `explore` that samples by itself
            episodes = run_episodes(
                self._task,
                [assignment.env for assignment in assignments],
                seeds,
                partial(self._act, exploration, np.array(is_guided), state),
                keep_infos=any(assignment.worker.needs_infos for assignment in assignments),
                salvage=keep if self._task.is_single else None,
            )
        keep(episodes)

    def _act(
        self,
        exploration: "Exploration",
        is_guided: Array,
        state: PolicyState | None,
        t: int,
        running: Array,
        states: Array,
    ) -> Array:
        policy = self._replica.policy
        algorithm = self._replica.learner.algorithm
        exploration.set_goals(t, running, states)
        normal = torch.from_numpy(exploration.normal[t].take(running, axis=0))
        with torch.inference_mode():
            shown = self._replica.planner.guided(states, is_guided[running])
            inputs = policy.tensor_of(shown, state.past_of(running, states) if state else None)
            if state and state.own.size:
                explore = partial(algorithm.explore_with_state, policy.actor, inputs, normal)
                actions = state.advance(running, explore)
            else:
                actions = algorithm.explore(policy.actor, inputs, normal).numpy()
        actions = exploration.add_noise(t, running, states, actions)
        if state:
            state.add_step(running, states, actions)
        return actions

    def _store(self, worker: Worker, episodes: list[Episode]) -> Report:
        endings = Endings()
        collected = Collected()
        input_sums = self._no_input_sums
        if episodes:  # there may be none, as where the task has failed before this worker's turn
            end_before = worker.buffer.end
            episodes = worker.with_successes(episodes)
            collected = worker.store(episodes, endings)
            # The normaliser sees each new step once, relabelled as in training.
            new_steps = worker.buffer.steps_since(end_before)
            new = worker.sampler.replay(new_steps, worker.replay_rng, most_history=2)
            input_sums = self._input_sums(new.states, new.past)
        return Report(
            collected=np.array(collected),
            reward_range=np.array(astuple(worker.sampler.reward_range)),
            endings=endings.as_row(),
            **self._replica.planner.trial_of(episodes)._asdict(),
            input_sums=input_sums,
        )

    @cached_property
    def _no_input_sums(self) -> Array:
        states = self._workers[0].buffer.states[:0]
        past = Past.at_start(states, 1, self._task.layout.action_size)
        return self._input_sums(states, past)

    def _input_sums(self, states: Array, past: Past | None) -> Array:
        """What these states add to the statistics of the inputs and of the pixels, in one row."""
        policy = self._replica.policy
        sums = policy.normalizer.sums_of(policy.measured(states, past))
        if not self._replica.model.measures_pixels:
            return sums
        return np.append(sums, policy.inputs.pixel_sums(states, policy.layout))

    def _add_input_sums(self, sums: Array) -> None:
        normalizer = self._replica.normalizer
        of_numbers, of_pixels = np.split(sums, [len(normalizer.totals)])
        normalizer.add(of_numbers)
        if self._replica.model.measures_pixels:
            self._replica.model.add_pixel_sums(of_pixels.reshape(3, -1))


class Exploration:
    """The noise of episodes in lock-step. It is drawn ahead, so their course cannot shift it.

    `running` gives the indices of the episodes that go on at step `t`, and `states` their states.
    """

    def __init__(
        self,
        task: Task,
        assignments: Sequence[Assignment],
        noise_eps: float,
        random_eps: float,
        correlation: float = 0.0,
    ) -> None:
        self.owners: list[Worker] = []  # of each episode
        self.goals: dict[int, Array] = {}  # by episode, where a plugin replaces the task's own
        self._desired = task.layout.desired
        self._steers = []  # for each episode, its plugins' functions
        normals = []
        uniforms = []
        chances = []
        for worker, _, n_episodes in assignments:
            rng = worker.exploration_rng
            shape = (task.horizon, n_episodes, task.layout.action_size)
            normals.append(rng.standard_normal(shape))
            uniforms.append(rng.uniform(-1, 1, shape))
            chances.append(rng.random(shape[:2]))
            self.owners += [worker] * n_episodes
            self._steers += [worker.hooks.steer(rng) for _ in range(n_episodes)]
        normal = np.concatenate(normals, axis=1)
        if correlation:
            for t in range(1, len(normal)):  # each stays standard normal
                normal[t] = correlation * normal[t - 1] + math.sqrt(1 - correlation**2) * normal[t]
        self.normal = normal.astype(np.float32)  # for the algorithm's `explore`
        self._noise = normal * noise_eps
        self._random_actions = np.concatenate(uniforms, axis=1)
        self._is_random = (np.concatenate(chances, axis=1) < random_eps)[..., None]
        self._is_steered = any(self._steers)

    def set_goals(self, t: int, running: Array, states: Array) -> None:
        """Put the goals that plugins have chosen into the states, in place."""
        if t == 0 and self.owners[0].hooks.having["choose_goal"]:
            for index, worker in enumerate(self.owners):
                goal = worker.hooks.choose_goal(states[index], worker.exploration_rng)
                if goal is not None:
                    self.goals[index] = goal
        if self.goals:
            for state, index in zip(states, running, strict=True):
                state[self._desired] = self.goals.get(index, state[self._desired])

    def add_noise(self, t: int, running: Array, states: Array, actions: Array) -> Array:
        """Let plugins steer, add Gaussian noise, and replace some actions by random ones."""
        if self._is_steered:
            actions = actions.astype(np.float64)
            for row, index in enumerate(running):
                for steer in self._steers[index]:
                    actions[row] = steer(t, states[row], actions[row])
        noisy = clipped(actions + self._noise[t].take(running, axis=0), 1)
        is_random = self._is_random[t].take(running, axis=0)
        return np.where(is_random, self._random_actions[t].take(running, axis=0), noisy)
