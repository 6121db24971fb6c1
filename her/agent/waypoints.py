"""The part of a policy that replaces a far goal by a near one on the way to it."""

import numpy as np
import torch
from torch import Tensor, nn

from her.base.arrays import Array
from her.envs.spaces.layout import Layout

DIRECT = -1  # in `stops`: the actor gets the goal itself
# On a grid, two landmarks are often equally near. This makes the earlier one win in any arithmetic.
_TIE_BREAK = 1e-5
_DISTANCES_AT_ONCE = 2**16  # they fit in a cache


class Landmarks(nn.Module):
    """Achieved goals, each of which stands for all the goals that are nearest to it.

    `goals` is (landmarks, goal size), in the task's units. `weights` is 1 over the tolerance of
    each entry, and 0 for an entry that the reward ignores.
    """

    goals: Tensor
    weights: Tensor
    points: Tensor
    _handicaps: Tensor

    def __init__(self, goals: Array, weights: Array) -> None:
        super().__init__()
        self.register_buffer("goals", torch.tensor(goals, dtype=torch.float64))
        self.register_buffer("weights", torch.tensor(weights, dtype=torch.float64))
        self.register_buffer("points", self.in_tolerances(self.goals))
        ranks = torch.arange(len(goals), dtype=torch.float64)
        self.register_buffer("_handicaps", self.points.square().sum(1) / 2 + _TIE_BREAK * ranks)

    def in_tolerances(self, goals: Tensor) -> Tensor:
        return (goals - self.goals[0]) * self.weights

    def forward(self, goals: Tensor) -> Tensor:
        """Return the index of the landmark that is nearest to each goal."""
        return (self._handicaps - self.in_tolerances(goals) @ self.points.T).argmin(1)

    def distances(self) -> Array:
        """Between all pairs of landmarks, in tolerances."""
        return torch.cdist(self.points, self.points).fill_diagonal_(0).numpy()

    def nearest(self, goals: Array) -> Array:
        """The same for any number of goals, in bounded memory."""
        chunks = np.array_split(goals, 1 + len(goals) * len(self.goals) // _DISTANCES_AT_ONCE)
        nearest = [self(torch.tensor(chunk, dtype=torch.float64)) for chunk in chunks]
        return torch.cat(nearest).numpy()


class Waypoints(nn.Module):
    """`stops[i, j]` is the landmark to head for, from landmark i with a goal at landmark j."""

    stops: Tensor

    def __init__(self, landmarks: Landmarks, stops: Array) -> None:
        super().__init__()
        self.landmarks = landmarks
        self.register_buffer("stops", torch.tensor(stops, dtype=torch.int16))

    @classmethod
    def from_arrays(cls, landmarks: Array, weights: Array, stops: Array) -> "Waypoints":
        return cls(Landmarks(landmarks, weights), stops)

    def arrays(self) -> dict[str, Array]:
        return {
            "landmarks": self.landmarks.goals.numpy(),
            "weights": self.landmarks.weights.numpy(),
            "stops": self.stops.numpy(),
        }

    def forward(self, achieved: Tensor, desired: Tensor) -> Tensor:
        """Return the goals for the actor. All three are (rows, goal size), in float64."""
        landmarks = self.landmarks
        stops = self.stops[landmarks(achieved), landmarks(desired)].long()
        is_replaced = (stops != DIRECT)[:, None] & (landmarks.weights > 0)
        return torch.where(is_replaced, landmarks.goals[stops.clamp(min=0)], desired)

    def guided(self, states: Array, layout: Layout) -> Array:
        """Return a copy of the states in which the actor's goals stand for the desired ones."""
        guided = states.astype(np.float64)
        view = torch.from_numpy(guided)
        view[:, layout.desired] = self.forward(view[:, layout.achieved], view[:, layout.desired])
        return guided
