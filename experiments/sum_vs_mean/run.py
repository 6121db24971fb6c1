"""Makes the runs of the study on the sum and the mean, and prints the tables of its page.

python experiments/sum_vs_mean/run.py [PART ...]

Run it from the repository's root. It can be stopped at any time, and the same command goes on.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tables.logs import EXPERIMENTS
from tables.pages import show

HERE = EXPERIMENTS / "sum_vs_mean"
# The cheap ones come first, and they answer the main question.
FAST_STUDIES = ["fast_sum_vs_mean", "high_epsilon", "sum_vs_mean_reach", "fast_rates"]
LONG_STUDIES = ["large_batch", "one_worker_claims", "sum_vs_mean", "single_process"]
PARTS = [*FAST_STUDIES, "adam_steps", *LONG_STUDIES]


def run_study(name: str, folder: Path, flags: list[str]) -> None:
    study = EXPERIMENTS / f"studies/{name}.toml"
    command = [sys.executable, "-m", "her", "study", str(study), "--output", str(folder / name)]
    process = subprocess.Popen([*command, *flags])
    try:
        status = process.wait()
    except KeyboardInterrupt:
        status = process.wait()  # Ctrl-C has reached the study too, which saves its runs first
    if status != 0:
        raise subprocess.CalledProcessError(status, command)


def compare_adam_steps(folder: Path, *, is_quick: bool) -> None:
    output = folder / "adam_steps.csv"
    if output.exists() and not is_quick:
        return
    flags = ["--epochs", "1", "--n-cycles", "1"] if is_quick else []
    with tempfile.TemporaryDirectory() as scratch:
        steps = printed_by(HERE / "adam_steps.py", Path(scratch, "run"), *flags)
    print(steps, end="")
    if not is_quick:
        folder.mkdir(parents=True, exist_ok=True)
        output.write_text(steps, "utf-8")


def count_dead_units(folder: Path) -> None:
    checkpoints = [
        checkpoint
        for name in LONG_STUDIES
        for checkpoint in sorted((folder / name).glob("*/seed*/checkpoint"))
    ]
    if checkpoints:
        counts = printed_by(HERE / "dead_units.py", *(path.parent for path in checkpoints))
        (folder / "dead_units.txt").write_text(counts, "utf-8")


def printed_by(*words: str | Path) -> str:
    return subprocess.check_output([sys.executable, *words], text=True)


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; all if none")
    parser.add_argument("-o", "--output", type=Path, default=Path("runs"), help="(default: runs)")
    parser.add_argument("--cores", metavar="N", help="use this many cores, and not all")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--quick", action="store_true", help="try each condition briefly")
    instead.add_argument("--dry-run", action="store_true", help="list the studies' runs and cost")
    instead.add_argument("--report-only", action="store_true", help="only print the tables")
    arguments = parser.parse_args()
    for part in arguments.parts:
        if part not in PARTS:
            parser.error(f"There is no part {part}. The parts are {', '.join(PARTS)}.")
    return arguments


def make_runs(arguments: argparse.Namespace) -> None:
    flags = ["--cores", arguments.cores] if arguments.cores else []
    if arguments.quick:
        flags.append("--quick")
    if arguments.dry_run:
        flags.append("--dry-run")
    for part in arguments.parts or PARTS:
        print(f"\n# {part}\n", flush=True)
        if part != "adam_steps":
            run_study(part, arguments.output, flags)
        elif arguments.dry_run:
            print("One run of the reference settings on Push, with 2 workers, for 50 epochs.")
        else:
            compare_adam_steps(arguments.output, is_quick=arguments.quick)


def main() -> int:
    arguments = read_arguments()
    if not arguments.report_only:
        make_runs(arguments)
        if arguments.quick or arguments.dry_run:
            return 0
        count_dead_units(arguments.output)
    has_tables = show("sum-vs-mean", arguments.output)
    return 1 if arguments.report_only and not has_tables else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as error:  # the part has said why it ended
        sys.exit(error.returncode)
    except KeyboardInterrupt:
        sys.exit("Stopped. The same command goes on.")
