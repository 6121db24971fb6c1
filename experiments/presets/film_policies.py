"""Films the shipped policies side by side, into plots/.

python experiments/presets/film_policies.py [FILM ...]
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import imageio.v3 as imageio
from PIL import Image

ROOT = Path(__file__).resolve().parents[2]
SIDE, COLOURS, MILLISECONDS_A_FRAME = 180, 64, 80
AT_THE_TABLE = {"distance": 1.4, "azimuth": 132, "elevation": -20, "lookat": [1.3, 0.75, 0.55]}
MUJOCO = {"width": 192, "height": 192}  # MP4 likes sixteens
FETCH = {**MUJOCO, "default_camera_config": AT_THE_TABLE}
CAR_PARK = {"config": {"screen_width": 288, "screen_height": 288, "scaling": 6}}


class Scene(NamedTuple):
    task: str
    episodes: int
    steps_a_frame: int
    env_kwargs: dict[str, Any]


FILMS = {
    "policies": [
        Scene(f"Fetch{name}-v4", 3, 2, FETCH) for name in ("Reach", "Push", "PickAndPlace", "Slide")
    ],
    "hands-and-maze": [
        Scene("HandReach-v3", 6, 3, MUJOCO),
        Scene("HandManipulateBlockRotateZ-v1", 3, 3, MUJOCO),
        Scene("PointMaze_Medium-v3", 2, 12, MUJOCO),
    ],
    "camera": [Scene("FetchReach-camera", 5, 2, FETCH)],
    "parking": [Scene("parking-v0", 5, 1, CAR_PARK)],
}


def frames_of(scene: Scene, folder: Path) -> list[Image.Image]:
    """The first episodes that `her eval` rolls out, whether or not they succeed."""
    policy, video = ROOT / f"experiments/policies/{scene.task}.safetensors", folder / "video.mp4"
    view = json.dumps(scene.env_kwargs)
    flags = ["--episodes", str(scene.episodes), "--env-kwargs", view, "--video", str(video)]
    flags.append("--allow-import")  # parking and the camera task come from modules
    command = [sys.executable, "-m", "her", "eval", str(policy), *flags]
    subprocess.run(command, check=True, cwd=ROOT)  # a task's file is named from there
    frames = imageio.imread(video)[:: scene.steps_a_frame]
    size = SIDE * frames.shape[2] // frames.shape[1], SIDE
    return [Image.fromarray(frame).resize(size) for frame in frames]


def side_by_side(frames: tuple[Image.Image, ...]) -> Image.Image:
    strip = Image.new("RGB", (frames[0].width * len(frames), SIDE))
    for place, frame in enumerate(frames):
        strip.paste(frame, (frame.width * place, 0))
    return strip


def make(name: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        films = [frames_of(scene, Path(folder)) for scene in FILMS[name]]
    strips = [side_by_side(frames) for frames in zip(*films, strict=False)]
    # With one palette and no dithering, a frame stores only what has moved.
    palette = side_by_side(tuple(strips[::5])).quantize(COLOURS, Image.Quantize.FASTOCTREE)
    first, *rest = (one.quantize(palette=palette, dither=Image.Dither.NONE) for one in strips)
    first.save(
        ROOT / f"plots/{name}.gif", append_images=rest, duration=MILLISECONDS_A_FRAME, loop=0
    )


if __name__ == "__main__":
    for film in sys.argv[1:] or FILMS:
        make(film)
