"""What the networks see of the past, and the stock network that reads it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

# From raw values and their places in the normaliser, to normalised ones.
Normalize = Callable[[Tensor, Sequence[int]], Tensor]
_HIDDEN_SIZE = 64


@dataclass(frozen=True)
class History:
    """A window of `length` observations, of which the newest is the present one.

    It holds nothing of the desired goal, so it stays true under every hindsight goal. Each step
    appears as the change that it made, which has a scale of its own. A speed would otherwise be a
    small difference between two inputs, and the networks would be slow to find it.
    """

    length: int
    places: tuple[int, ...]  # of the inputs whose past is seen
    change_places: tuple[int, ...]  # of their changes, which follow all inputs in the normaliser
    planes: tuple[int, ...]  # the places, among the images, of those whose past is seen
    action_size: int
    has_memory: bool  # a network turns the window into features; otherwise it is stacked
    features: int = 0

    def arranged(
        self, values: Tensor, actions: Tensor, is_real: Tensor, normalize: Normalize
    ) -> Tensor:
        """Return further inputs as (rows, inputs), or for a memory (rows, length, `step_size`).

        `values` are the raw inputs of the whole window. The other two are those of a `Past`.
        """
        changes = normalize(values[:, 1:] - values[:, :-1], self.change_places)
        steps = torch.cat([changes, actions], dim=-1)
        if not self.has_memory:
            return steps.flatten(1)
        is_real = is_real[..., None].float()
        arrivals = nn.functional.pad(steps * is_real, (0, 0, 1, 0))  # the step before each state
        is_real = nn.functional.pad(is_real, (0, 0, 0, 1), value=1.0)
        return torch.cat([normalize(values, self.places) * is_real, arrivals, is_real], dim=-1)

    @property
    def step_size(self) -> int:
        """The numbers that a memory gets for each step, without the features of images."""
        return 2 * len(self.places) + self.action_size + 1


class Gru(nn.Module):
    """A gated recurrent unit (Cho et al. 2014), from (rows, steps, size) to (rows, features).

    It loops over a cell, since cuDNN's own loop may move the weights out of the flat vector.
    """

    def __init__(self, n_steps: int, step_size: int) -> None:
        super().__init__()
        self.cell = nn.GRUCell(step_size, _HIDDEN_SIZE)
        # The units begin by keeping their values for 2 to `n_steps` steps (Tallec and Ollivier
        # 2018). With the usual biases, a cue and its gradient would halve in every step.
        lifetimes = torch.linspace(1, n_steps - 1, _HIDDEN_SIZE)
        with torch.no_grad():
            self.cell.bias_hh[_HIDDEN_SIZE : 2 * _HIDDEN_SIZE] = lifetimes.log()

    def forward(self, windows: Tensor) -> Tensor:
        hidden = None
        for step in windows.unbind(1):
            hidden = self.cell(step, hidden)
        assert hidden is not None
        return nn.functional.layer_norm(hidden, [_HIDDEN_SIZE])
