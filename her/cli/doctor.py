"""Check MPI, the simulator and rendering, and say how to fix what fails."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Run it alone, or under your launcher as in `mpirun -np 2 her doctor`."


def run(arguments: argparse.Namespace) -> int:
    from her.job.doctor import examine

    return 0 if examine() else 1
