"""The things that are timed: her, its peer, and the floor beneath both."""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import gymnasium
import mujoco
import numpy as np
import torch

import her
from benchmarks.timing import Subject, interleave
from her.agent.device import has_native_bf16
from her.envs.building.library import load_robotics
from her.envs.building.make import Env
from her.job.planning import make_plan
from her.training.cycle import Trainer
from mpi_utils.world import World

TASK = "FetchPush-v4"
STEPS, UPDATES, WIDTH = 100, 40, 256
# Between hidden layers: 2 in each of 5 forward passes, 2 in each of 3 backward, 4 for the weights.
_PRODUCTS_PER_UPDATE = 20


def trainer(world: World | None = None, preset: str = "reference", **settings: Any) -> Trainer:
    config = her.Config.from_preset(preset, env_name=TASK, **settings)
    plan = make_plan(config, None, 1, bf16_is_native=has_native_bf16())
    return plan.trainer(world or World())


def fill_buffers(trainer: Trainer, share: float) -> None:
    """Fill each buffer with copies of one real episode."""
    trainer.rollout.store(trainer.rollout.run(env_steps=0))
    for worker in trainer.workers:
        buffer, horizon = worker.buffer, trainer.task.horizon
        states, actions = buffer.states[: horizon + 1].copy(), buffer.actions[:horizon].copy()
        while buffer.n_transitions < share * buffer.capacity:
            buffer.add(states, actions, dead_end=False, infos=None)


def library_task(task: str = TASK) -> Env:
    """The task as `gymnasium.make` gives it to any other program."""
    load_robotics()
    return gymnasium.make(task)


def stable_baselines3_cycle() -> Subject:
    from stable_baselines3 import DDPG

    return _peer_cycle(DDPG)


def sbx_cycle() -> Subject:
    import jax
    from sbx import DDPG, TD3

    DDPG.policy_aliases = TD3.policy_aliases  # its own list has no policy for goal tasks
    run_cycle = _peer_cycle(DDPG)
    # JAX returns before it has computed.
    return lambda: jax.block_until_ready(run_cycle().policy.actor_state.params)


def _peer_cycle(algorithm: Any) -> Callable[[], Any]:
    from stable_baselines3 import HerReplayBuffer

    model = algorithm(
        "MultiInputPolicy",
        library_task(),
        replay_buffer_class=HerReplayBuffer,
        policy_kwargs={"net_arch": [WIDTH] * 3},
        batch_size=WIDTH,
        train_freq=STEPS,
        gradient_steps=UPDATES,
        learning_starts=STEPS - 1,
        device="cpu",
    )
    return lambda: model.learn(STEPS, reset_num_timesteps=False)


def random_steps(env: Env) -> Subject:
    """Two episodes of random actions, resets included."""
    shape: Any = (2, STEPS // 2, *(env.action_space.shape or ()))
    episodes = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)

    def play() -> None:
        for seed, actions in enumerate(episodes):
            env.reset(seed=seed)
            for action in actions:
                env.step(action)

    return play


def bare_physics(task: str = TASK) -> Subject:
    """The same two episodes, replayed from recorded states with nothing but `mj_step`.

    That includes the steps in which a reset lets an object settle.
    """
    env: Any = library_task(task).unwrapped
    model, data, everything = env.model, env.data, mujoco.mjtState.mjSTATE_INTEGRATION
    states = []

    def record(*_: Any, nstep: int) -> None:
        states.append(np.empty(mujoco.mj_stateSize(model, everything)))
        mujoco.mj_getState(model, data, states[-1], everything)
        mujoco.mj_step(model, data, nstep)

    env._mujoco = SimpleNamespace(**vars(mujoco) | {"mj_step": record})
    random_steps(env)()

    def replay() -> None:
        for state in states:
            mujoco.mj_setState(model, data, state, everything)
            mujoco.mj_step(model, data, env.n_substeps)

    return replay


def bare_products() -> Subject:
    """A cycle's large fp32 products, on data that stays in the cache, by torch's fastest route."""
    left, right = torch.randn(2, WIDTH, WIDTH)
    routes: dict[str, Subject] = {"default": functools.partial(torch.mm, left, right)}
    if hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        linear = torch.ops.mkldnn._linear_pointwise.default
        routes["oneDNN"] = functools.partial(linear, left, right, None, "none", [], "")
    seconds = interleave(routes, rounds=200)
    product = routes[min(routes, key=lambda name: float(np.median(seconds[name])))]

    def multiply() -> None:
        for _ in range(UPDATES * _PRODUCTS_PER_UPDATE):
            product()

    return multiply
