"""Writes what an environment shows to a GIF or an MP4."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium
import imageio.v2 as imageio
import numpy as np

from her.base.errors import InputError, notice

_USUAL_FRAMES_PER_SECOND = 25


class Filmed(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Holds the frames of the latest episode."""

    def reset(self, **options: Any) -> Any:
        self.frames: list[Any] = []
        return self._with_frame(self.env.reset(**options))

    def step(self, action: Any) -> Any:
        return self._with_frame(self.env.step(action))

    def _with_frame(self, result: Any) -> Any:
        frame = self.env.render()
        if frame is None:
            raise InputError("The task's render() gives no picture, so there is nothing to film.")
        self.frames.append(np.array(frame))
        return result


@contextmanager
def video_of(env: Filmed, path: Path) -> Iterator[Callable[[], None]]:
    """Gives a function that adds the latest episode. The file appears only once it is whole."""
    rate = env.metadata.get("render_fps") or _USUAL_FRAMES_PER_SECOND
    options: dict[str, Any]
    if path.suffix.lower() == ".gif":
        options = {"duration": 1000 / rate, "loop": 0}
    else:
        options = {"fps": rate}
    partial = path.with_name(f".partial.{path.name}")  # the encoder goes by the suffix
    writer = None

    def add_episode() -> None:
        nonlocal writer
        if not writer:
            writer = imageio.get_writer(partial, mode="I", **options)
        for frame in env.frames:
            writer.append_data(frame)

    try:
        yield add_episode
        if writer:
            writer.close()
            partial.replace(path)
        else:
            notice(f"No episode failed, so {path} was not written.")
    finally:
        partial.unlink(missing_ok=True)
