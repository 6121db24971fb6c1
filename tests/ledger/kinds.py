"""The options of the task, and the rules that follow from them."""

from dataclasses import asdict, dataclass

TOLERANCE = 0.25  # The walker's own lengths are those of a square from -1 to 1.
TOLL = 0.5  # This is in reward units.


@dataclass(frozen=True)
class Kind:
    observations: str = "flat"
    image_shape: tuple = (16, 16)
    ink: int = 255
    frames: int = 1
    actions: str = "box"
    action_range: float = 1.0
    at_goal: str = "goes on"
    at_edge: str = "wall"
    goal_changes: bool = False
    horizon: int = 6
    scale: float = 1.0
    offset: float = 0.0
    levels: tuple = (0.0, -1.0)
    dense: bool = False
    penalty: str = "none"
    toll_corner: float | None = None
    goals: str = "own"
    batch: str = "none"
    autoreset: str = "NextStep"
    declares_single_instance: bool = False

    @classmethod
    def from_kwargs(cls, kwargs):
        """JSON has turned the tuples into lists."""
        return cls(**{name: tuple(x) if isinstance(x, list) else x for name, x in kwargs.items()})

    def as_kwargs(self):
        return {name: list(x) if isinstance(x, tuple) else x for name, x in asdict(self).items()}

    @property
    def is_wrapped(self):
        return self.goals != "own"

    @property
    def is_discrete(self):
        return "box" not in self.actions

    @property
    def hit(self):
        return self.levels[0]

    @property
    def miss(self):
        return self.levels[1]

    @property
    def reward_unit(self):
        return self.hit - self.miss

    @property
    def has_two_rewards(self):
        return not self.dense and self.toll_corner is None

    def in_task_units(self, place):
        return (place + self.offset) * self.scale

    def in_own_units(self, place):
        return place / self.scale - self.offset

    def reward_at(self, distance):
        """The reward that depends on the goal, before any toll."""
        cost = distance if self.dense else distance > TOLERANCE
        return self.hit - self.reward_unit * cost

    def owes_toll(self, position, distance):
        """A miss in one corner costs a toll, whose size only `info` tells."""
        if self.toll_corner is None:
            return False
        return (position.min(axis=-1) > self.toll_corner) & (distance > TOLERANCE)
