"""Action chunks, with a critic over the whole chunk (Li et al. 2025).

    her train --algorithm experiments/ideas/chunks.py:Chunks --preset tuned --n-step 4

The actor decides --n-step actions at once, and takes them one by one. The critic values the same
actions that earned an n-step return, so that return has no bias from an older policy.
"""

import torch
from torch import Tensor, nn

import her


class ChunkActor(nn.Module):
    def __init__(self, whole_chunk: nn.Module, length: int, action_size: int) -> None:
        super().__init__()
        self.whole_chunk = whole_chunk
        self.length = length
        self.action_size = action_size
        self.state_size = 1 + length * action_size  # how many actions are left, and those

    def forward(self, inputs: Tensor) -> Tensor:
        chunks: Tensor = self.whole_chunk(inputs)
        return chunks

    def step(self, inputs: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        left, pending = state[:, :1], state[:, 1:]
        is_due = left == 0
        chunk = torch.where(is_due, self(inputs), pending)
        left = torch.where(is_due, self.length, left) - 1
        following = torch.cat([left, chunk.roll(-self.action_size, dims=1)], dim=1)
        return chunk[:, : self.action_size], following


class Chunks(her.DDPG):
    needs_action_sequences = True

    def actor(self, shapes: her.Shapes) -> nn.Module:
        whole_chunk = super().actor(self.for_a_chunk(shapes))
        return ChunkActor(whole_chunk, self.run.config.n_step, shapes.actions)

    def critic(self, shapes: her.Shapes) -> nn.Module:
        return super().critic(self.for_a_chunk(shapes))

    def for_a_chunk(self, shapes: her.Shapes) -> her.Shapes:
        return shapes._replace(actions=self.run.config.n_step * shapes.actions)
