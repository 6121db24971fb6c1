"""Check MPI, the ranks, the simulator and rendering, and name each fix."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Run it alone, or under your launcher as in `mpirun -np 2 her doctor`."


def run(arguments: argparse.Namespace) -> int:
    from her.job.doctor import examine

    return 0 if examine() else 1
