"""Write a policy, normaliser included, as ONNX, for use without this package."""

import argparse

from her.cli.flags import add_loading_flags, json_object, loading_options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", help="A policy file, or a run folder.")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="The .onnx to write.")
    parser.add_argument(
        "--env-name", metavar="ID", help="The task, which a model.pt does not name."
    )
    parser.add_argument("--env-kwargs", type=json_object, metavar="JSON", help="Its arguments.")
    add_loading_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    from her.api.exporting import export

    task = {"env_name": arguments.env_name, "env_kwargs": arguments.env_kwargs}
    export(arguments.path, arguments.output, **task, **loading_options(arguments))
    print(f"Wrote {arguments.output}")
    return 0
