"""Films the shipped policies side by side, for the README: python experiments/film_policies.py"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image, ImageSequence

ROOT = Path(__file__).parent.parent
TASKS = ("FetchReach-v4", "FetchPush-v4", "FetchPickAndPlace-v4", "FetchSlide-v4")
EPISODES, SIDE, COLOURS = 3, 180, 64
MILLISECONDS_A_STEP, STEPS_A_FRAME = 40, 2
CAMERA = {"distance": 1.4, "azimuth": 132, "elevation": -20, "lookat": [1.3, 0.75, 0.55]}


def frames_of(task: str, folder: Path) -> list[Image.Image]:
    """The first episodes that `her eval` plays, whether or not they succeed."""
    policy, video = ROOT / f"experiments/policies/{task}.safetensors", folder / f"{task}.gif"
    view = json.dumps({"width": SIDE, "height": SIDE, "default_camera_config": CAMERA})
    flags = ["--episodes", str(EPISODES), "--env-kwargs", view, "--video", str(video)]
    subprocess.run([sys.executable, "-m", "her", "eval", str(policy), *flags], check=True)
    frames = []
    with Image.open(video) as film:
        for frame in ImageSequence.Iterator(film):
            # A GIF keeps equal frames as one that lasts longer.
            frames += [frame.convert("RGB")] * round(frame.info["duration"] / MILLISECONDS_A_STEP)
    return frames[::STEPS_A_FRAME]


def side_by_side(frames: tuple[Image.Image, ...]) -> Image.Image:
    strip = Image.new("RGB", (SIDE * len(frames), SIDE))
    for place, frame in enumerate(frames):
        strip.paste(frame, (SIDE * place, 0))
    return strip


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        films = [frames_of(task, Path(folder)) for task in TASKS]
    strips = [side_by_side(frames) for frames in zip(*films, strict=True)]
    # With one palette and no dithering, a frame stores only what has moved.
    palette = strips[0].quantize(COLOURS, Image.Quantize.FASTOCTREE)
    first, *rest = (one.quantize(palette=palette, dither=Image.Dither.NONE) for one in strips)
    duration = MILLISECONDS_A_STEP * STEPS_A_FRAME
    first.save(ROOT / "plots/policies.gif", append_images=rest, duration=duration, loop=0)


if __name__ == "__main__":
    main()
