"""Writes what an environment shows to a GIF or an MP4."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import gymnasium
import imageio.v2 as imageio

from her.base.errors import InputError
from her.envs.make import Env

_USUAL_FRAMES_PER_SECOND = 25


class _Filmed(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, writer: Any) -> None:
        super().__init__(env)
        self._writer = writer

    def reset(self, **options: Any) -> Any:
        return self._with_frame(self.env.reset(**options))

    def step(self, action: Any) -> Any:
        return self._with_frame(self.env.step(action))

    def _with_frame(self, result: Any) -> Any:
        frame = self.env.render()
        if frame is None:
            raise InputError("The task's render() gives no picture, so there is nothing to film.")
        self._writer.append_data(frame)
        return result


@contextmanager
def filmed(env: Env, path: Path) -> Iterator[Env]:
    """The same environment. The file takes the place of `path` only once it is whole."""
    rate = env.metadata.get("render_fps") or _USUAL_FRAMES_PER_SECOND
    is_gif = path.suffix.lower() == ".gif"
    options: dict[str, Any] = {"duration": 1000 / rate, "loop": 0} if is_gif else {"fps": rate}
    partial = path.with_name(f".partial.{path.name}")  # the encoder goes by the suffix
    try:
        with imageio.get_writer(partial, mode="I", **options) as writer:
            yield _Filmed(env, writer)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
