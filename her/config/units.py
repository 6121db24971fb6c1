"""The settings that have a unit. Each is `auto`: the paper's number, or else measured."""

import dataclasses
from typing import Any

from her.base.ids import is_from_the_paper
from her.config.settings import PAPER_UNITS, WITHOUT_ENTROPY, Config


def in_paper_units(config: Config) -> Config:
    """Put the numbers of Plappert et al. 2018 in the place of each `auto`."""
    values: dict[str, Any] = {**PAPER_UNITS}
    unit = 1.0 if config.reward_unit == "auto" else config.reward_unit
    relative = config.relative_action_l2
    values["action_l2"] = relative if relative == "auto" else relative * unit
    values["initial_temperature"] *= 1 if config.algorithm in WITHOUT_ENTROPY else unit
    values["bc_weight"] *= unit if config.demos else 1
    values = {name: value for name, value in values.items() if getattr(config, name) == "auto"}
    return dataclasses.replace(config, **values, relative_action_l2=1.0)


def follows_the_paper(config: Config) -> bool:
    """The paper's own tasks, unwrapped, keep its numbers and its inputs."""
    return is_from_the_paper(config.env_name) and not (config.env_wrappers or config.measure_units)


def needs_measuring(config: Config) -> bool:
    return not (follows_the_paper(config) or has_no_auto(config))


def has_no_auto(config: Config) -> bool:
    return all(getattr(config, name) != "auto" for name in PAPER_UNITS)


def per_reward_unit(config: Config, name: str, reward_unit: float) -> float:
    """A setting that is given in the task's rewards, for losses that see them in this unit."""
    if (value := getattr(config, name)) != "auto":
        return float(value / reward_unit)
    # At Baselines' 1,000, cloning drowns the critic, and demonstrations can do harm.
    measured = {"action_l2": config.relative_action_l2, "bc_weight": 1}
    return float(measured.get(name, PAPER_UNITS[name]))
