"""Checks on Push that `--exact` gives one result on any ranks, and through any number of kills.

    python experiments/exactness/check_exactness.py

It takes about 4 minutes on 2 cores, and exits with 1 if any log differs.
"""

import contextlib
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import her

KILLS = 20
# Full-sized networks. Short epochs and a buffer that wraps put many checkpoints in harm's way.
SETTINGS = "--env-name FetchPush-v4 --exact --num-workers 4 --n-cycles 2 --n-batches 2"
SETTINGS += " --n-test-rollouts 2 --buffer-size 1000 --n-epochs 40 --resume-if-exists"


def start(ranks: int, folder: Path) -> psutil.Popen:
    command = f"mpirun -np {ranks} her train {SETTINGS} --run-dir".split()
    return psutil.Popen([*command, folder], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def finish(ranks: int, folder: Path) -> str:
    """Run to the end, and return the log without its times."""
    job = start(ranks, folder)
    job.communicate()
    if job.returncode != 0:
        sys.exit(f"The run in {folder} ended with status {job.returncode}.")
    table = her.load_runs(folder)
    columns = table.loc[:, "epoch":"replica_hash"].filter(regex="^(?!.*time)")
    print(f"{folder.name}: {len(table)} epochs, hash {table['replica_hash'].iloc[-1]}", flush=True)
    return str(columns.to_csv())


def kill_at_random(folder: Path, rng: random.Random) -> None:
    ranks = rng.randint(1, 4)
    job = start(ranks, folder)
    job.stdout.readline()  # the summary: start-up is over
    time.sleep(rng.uniform(0, 1))
    if job.poll() is not None:
        sys.exit("The run finished before it was killed. Raise --n-epochs.")
    for process in [*job.children(recursive=True), job]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    job.communicate()
    writing = len(list(folder.glob("checkpoint/snapshot-*"))) > 1
    print(f"killed {ranks} rank(s){' in the middle of a checkpoint' * writing}", flush=True)


def main() -> int:
    with tempfile.TemporaryDirectory() as scratch:
        logs = [finish(ranks, Path(scratch, f"ranks={ranks}")) for ranks in (1, 2, 3, 4)]
        killed, rng = Path(scratch, "killed"), random.Random(0)
        for _ in range(KILLS):
            kill_at_random(killed, rng)
        logs.append(finish(2, killed))
    print("All logs are equal." if len(set(logs)) == 1 else "THE LOGS DIFFER.")
    return int(len(set(logs)) > 1)


if __name__ == "__main__":
    sys.exit(main())
