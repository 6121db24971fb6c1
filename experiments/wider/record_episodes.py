"""Writes the logged episodes that three studies and `logs_to_task.py` read, into runs/."""

import sys
from collections.abc import Callable, Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

import her

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tasks import bit_flipping, combination_lock, three_links

POLICIES = Path(__file__).resolve().parents[1] / "policies"
_FIRST_SEED, _HORIZON = 1_000_000, 50
_NOISE = 0.2  # that of a training episode under the default settings
Episode = dict[str, Any]


def episodes_of(env: her.Env, act: Callable[[Any], Any], first_seed: int) -> Iterator[Episode]:
    for seed in count(first_seed):
        states, actions, is_over = [env.reset(seed=seed)[0]], [], False
        while not is_over:
            actions.append(act(states[-1]))
            state, _, terminated, truncated, info = env.step(actions[-1])
            states.append(state)
            is_over = terminated or truncated
        missing = _HORIZON - len(actions)
        arrays = {key: [one[key] for one in states] for key in state} | {"action": actions}
        padded = {key: np.array([*rows, *[0 * rows[0]] * missing]) for key, rows in arrays.items()}
        yield padded | {"length": len(actions), "success": bool(info["is_success"])}


def successes_of(env: her.Env, act: Callable[[Any], Any], number: int) -> list[Episode]:
    return list(islice((x for x in episodes_of(env, act, _FIRST_SEED) if x["success"]), number))


def write(name: str, episodes: list[Episode]) -> None:
    arrays: Any = {key: [one[key] for one in episodes] for key in episodes[0]}
    Path("runs").mkdir(exist_ok=True)
    np.savez(f"runs/{name}.npz", **arrays)
    print(f"runs/{name}.npz: {len(episodes)} episodes, {sum(arrays['success'])} of them successes")


if __name__ == "__main__":
    push, rng = her.make_env("FetchPush-v4"), np.random.default_rng(0)
    pushing = her.load_policy(POLICIES / "FetchPush-v4.safetensors")
    at_random = [*islice(episodes_of(push, lambda _: rng.uniform(-1, 1, 4), 2 * _FIRST_SEED), 500)]
    skilled = episodes_of(
        push, lambda seen: (pushing(seen) + rng.normal(0, _NOISE, 4)).clip(-1, 1), _FIRST_SEED
    )
    write("push-noisy", [*islice(skilled, 500), *at_random])
    picking = her.load_policy(POLICIES / "FetchPickAndPlace-v4.safetensors")
    write("pick-and-place-20", successes_of(her.make_env(picking.env_name), picking, 20))
    env = her.make_env(picking.env_name)
    skilled = episodes_of(
        env, lambda seen: (picking(seen) + rng.normal(0, _NOISE, 4)).clip(-1, 1), _FIRST_SEED
    )
    at_random = [*islice(episodes_of(env, lambda _: rng.uniform(-1, 1, 4), 2 * _FIRST_SEED), 50)]
    write("pick-and-place-mixed", [*islice(skilled, 50), *at_random])
    for number in (20, 300):
        write(f"three-links-{number}", successes_of(three_links.make(), three_links.expert, number))
    write("bits-20", successes_of(bit_flipping.make(30), bit_flipping.expert, 20))
    write("lock-5", successes_of(combination_lock.make(), combination_lock.expert, 5))
