"""Checks the laws on the seeds from FIRST to LAST, and goes on after a failure."""

import argparse
import sys
import tempfile
import time
import traceback
from collections import defaultdict
from pathlib import Path

import her
from ledger.draws import draw
from ledger.laws import LAWS
from ledger.trial import Trial

_LONGEST_MESSAGE = 1000


def failures_of(seed):
    """Yield each law that the draw breaks, or "refusal" or "crash", with its error."""
    with tempfile.TemporaryDirectory() as folder:
        trial = Trial(draw(seed), Path(folder))
        try:
            _ = trial.runs
        except Exception as error:
            yield _verdict(error), error
            return
        for check in LAWS.values():
            try:
                check(trial)
            except Exception as error:
                yield _verdict(error), error


def _verdict(error):
    law = str(error).partition(":")[0]
    if isinstance(error, AssertionError) and law in LAWS:
        return law
    return "refusal" if isinstance(error, her.InputError) else "crash"


def main():
    parser = argparse.ArgumentParser("python -m ledger", description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("last", type=int)
    parser.add_argument("--tracebacks", action="store_true", help="Show where each error arose.")
    arguments = parser.parse_args()

    seeds = range(arguments.first, arguments.last + 1)
    failed = defaultdict(set)
    started = time.monotonic()
    for seed in seeds:
        failures = list(failures_of(seed))
        if failures:
            print(draw(seed))
        for verdict, error in failures:
            failed[verdict].add(seed)
            label = "" if verdict in LAWS else f"{verdict}: {type(error).__name__}: "
            print(f"    {label}{str(error)[:_LONGEST_MESSAGE]}", flush=True)
            if arguments.tracebacks:
                traceback.print_exception(error, file=sys.stdout)

    clean = len(seeds) - len(set().union(*failed.values()))
    seconds = (time.monotonic() - started) / len(seeds)
    print(f"\n{clean} of {len(seeds)} draws are clean. A draw took {seconds:.2f} s.")
    for verdict in (*LAWS, "refusal", "crash"):
        print(f"{verdict:>9} {len(failed[verdict]):4}", *sorted(failed[verdict])[:20])
    return 0 if clean == len(seeds) else 1


if __name__ == "__main__":
    sys.exit(main())
