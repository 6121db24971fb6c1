"""Made-up networks, batches, buffers and demonstrations, with numbers that can be worked out.

Episodes are index-coded: state t of episode e has achieved (e, t), and pursues (-1 - e, t).
So a sampled goal says where it came from.
"""

from types import SimpleNamespace

import numpy as np
import torch
from hypothesis import strategies as st

from her.agent.algorithm import Batch
from her.envs.scales import Scales
from her.envs.spaces.layout import Layout
from her.envs.task import Task
from her.job.settling import settled_as_stored
from her.replay.buffer import ReplayBuffer
from her.replay.sampling import STRATEGIES, Sampler
from her.training.counters import Counters
from her.training.replica import Replica
from mpi_utils.world import World

HORIZON, GAMMA = 5, 0.5
LAYOUT = Layout(2, 2, (-1.0, -1.0), (1.0, 1.0))
WORKERS, SAMPLES, INPUTS, ACTIONS = 4, 8, 4, 2
episode_lengths = st.lists(st.integers(1, HORIZON), min_size=1, max_size=12)
capacities = st.integers(HORIZON, 4 * HORIZON)


class Fakes(SimpleNamespace):
    def __getitem__(self, name):
        return getattr(self, name)

    @property
    def all_states(self):
        return [self.states, self.next_states]

    @property
    def all_actions(self):
        return [self.actions]


NETWORKS = Fakes(
    actor=lambda inputs: torch.tensor([[0.5, -0.5]]).expand(len(inputs), 2),
    critic=lambda inputs, actions: inputs,
    value=lambda inputs, actions: inputs + actions[:, 0],
    target=Fakes(actor=lambda inputs: 2 * inputs, critic=lambda inputs, actions: inputs + actions),
)
BATCH = Batch(
    inputs=torch.tensor([-1.0, -2.0, -3.0]),
    actions=torch.zeros(3, 2),
    rewards=torch.tensor([-1.0, -1.0, -1.0]),
    discounts=torch.tensor([0.5, 0.0, 0.5]),
    next_inputs=torch.tensor([-2.0, -2.0, -100.0]),
    is_hindsight=torch.tensor([True, False, True]),
    is_demo=torch.tensor([True, True, False]),
    return_bounds=(-5.0, 0.0),
)


def learner_for(config, world=None, plugins=()):
    task = Task(
        "coded", {}, (), LAYOUT, HORIZON, scales=Scales(floors=0.01), sees_achieved_goal=False
    )
    settings = settled_as_stored(config, task).settings
    return Replica(settings, task, world or World(), plugins, Counters()).learner


def joined_batch(workers):
    shapes = [(INPUTS,), (ACTIONS,), (), (), (INPUTS,), (ACTIONS,), (ACTIONS,)]
    generator = torch.Generator().manual_seed(0)
    fields = [torch.rand(WORKERS, SAMPLES, *shape, generator=generator) for shape in shapes]
    *joined, noise, next_noise = (field[list(workers)].flatten(0, 1) for field in fields)
    never = torch.zeros(len(noise), dtype=bool)
    return Batch(*joined, never, never, (-50.0, 50.0), noise=noise, next_noise=next_noise)


def filled(lengths, capacity, dead_end=False):
    buffer = ReplayBuffer(LAYOUT, capacity, HORIZON)
    for e, length in enumerate(lengths):
        states = np.array([[e, t, e, t, -1 - e, t] for t in range(length + 1)])
        notes = {"episode": np.full(length, e + 1)}
        buffer.add(states, states[:-1, :2], dead_end=dead_end, notes=notes)
    return buffer


def exact_match(step):
    achieved, desired = step.next_states[:, LAYOUT.achieved], step.next_states[:, LAYOUT.desired]
    step.rewards[:] = (achieved == desired).all(axis=-1) - 1.0
    step.discounts[:] = np.where(step.steps.is_dead_end, 0, GAMMA)


def sample(buffer, count, strategy="future", replay_k=4, n_step=1, cut_return=None, **options):
    hooks = Fakes(
        draw=ReplayBuffer.draw,
        relabel=STRATEGIES[strategy],
        cut_return=cut_return or (lambda step: np.zeros(len(step.rewards), bool)),
        transform=lambda transitions, rng: None,
    )
    settings = Fakes(replay_k=replay_k, n_step=n_step, history=1)
    sampler = Sampler(settings, buffer, hooks, oracle=None, endings=None, **options)
    sampler.fill_in_rewards = exact_match
    return sampler.sample(count, np.random.default_rng(0))


def write_demos(**changes):
    states = np.random.default_rng(0).uniform(-1, 1, (3, 5, 2))
    arrays = {"observation": states, "achieved_goal": states, "desired_goal": states}
    arrays |= {"action": np.zeros((3, 4, 2)), **changes}
    np.savez("demos.npz", **{name: one for name, one in arrays.items() if one is not None})
    return {"demos": "demos.npz", "demo_batch_size": 8}


def algorithm_with(kind, *options, **settings):
    """An algorithm outside any run."""
    algorithm = kind(*options)
    penalties = {"action_l2": 0, "saturation_penalty": 0, "reward_unit": 1}
    algorithm.run = Fakes(config=Fakes(**penalties | settings), scales=Scales())
    return algorithm
