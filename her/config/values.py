"""The values that a run uses. They are all that the agent, the replay and the training see."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Never

from her.base.ids import is_from_the_paper
from her.config.settings import CAMERA_SHIFT, PAPER_UNITS, WITHOUT_ENTROPY, Config, Fields

NO_CLIP = 3e38
_USUAL_LANDMARKS = 300


class Units(NamedTuple):
    """What a task says of the settings that have a unit."""

    reward_unit: float = 1.0
    std_floor: float | tuple[float, ...] = 0.0
    min_move: float | tuple[float, ...] = 0.0
    action_size: int = 1
    images: tuple[str, ...] = ()
    cameras: tuple[str, ...] = ()  # those of the images that come from her's own cameras


@dataclass(frozen=True, kw_only=True)
class Settings(Fields[Never, Never]):
    """A value for every setting. Those that weigh a loss are in the task's own rewards."""

    stored: Config  # as config.json has it: with the derived values, and the units left to the task
    shifted_images: tuple[str, ...]
    std_floor: float | tuple[float, ...]  # type: ignore[assignment]
    min_move: float | tuple[float, ...]  # type: ignore[assignment]
    clip_return: float | Literal["seen", "none"]  # type: ignore[assignment]

    @classmethod
    def of(cls, config: Config, units: Units) -> "Settings":
        """Fill in what follows from the task's units. The derived settings must be known."""
        unit = units.reward_unit
        in_place_of_auto: dict[str, Any] = {
            "reward_unit": unit,
            "std_floor": units.std_floor,
            "min_move": units.min_move,
            "action_l2": float(config.relative_action_l2) * unit,
            "initial_temperature": PAPER_UNITS["initial_temperature"] * unit,
            "bc_weight": unit,  # at Baselines' 1,000, cloning drowns the critic
            "clip_obs": NO_CLIP,
            "clip_return": "seen",
            "target_entropy": -units.action_size,
            "image_shift": CAMERA_SHIFT if units.cameras else 0.0,
            "precision": "fp32",
            "waypoints": _USUAL_LANDMARKS,
            "patience": 0,  # until it is learnt
        }
        values: dict[str, Any] = vars(config) | {
            "num_workers": config.num_workers or 1,
            "history": config.history or 1,
        }
        for name, value in in_place_of_auto.items():
            if values[name] == "auto":
                values[name] = value
        shifted = units.cameras if config.image_shift == "auto" else units.images
        return cls(**values, stored=config, shifted_images=shifted)

    @property
    def learns_patience(self) -> bool:
        return self.stored.patience == "auto"

    @property
    def tries_waypoints(self) -> bool:
        """Whether it is left to the training episodes to switch them on and off."""
        return self.stored.waypoints == "auto"

    def by_name(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in vars(self.stored)}


def follows_the_paper(config: Config) -> bool:
    """The paper's own tasks, unwrapped, keep its numbers and its inputs."""
    return is_from_the_paper(config.env_name) and not (config.env_wrappers or config.measure_units)


def in_paper_units(config: Config) -> Config:
    """Put the numbers of Plappert et al. 2018 in the place of each `auto` that has a unit."""
    unit = 1.0 if config.reward_unit == "auto" else config.reward_unit
    values: dict[str, Any] = dict(PAPER_UNITS)
    values["action_l2"] = float(config.relative_action_l2) * unit
    if config.algorithm not in WITHOUT_ENTROPY:
        values["initial_temperature"] *= unit
    if config.demos:
        values["bc_weight"] *= unit
    asked_for = {name: value for name, value in values.items() if getattr(config, name) == "auto"}
    return replace(config, **asked_for, relative_action_l2=1.0)
