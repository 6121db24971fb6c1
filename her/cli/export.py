"""Write a policy, normaliser included, as ONNX, for use without this package."""

import argparse

from her.base.files import output_path, write_whole
from her.base.imports import require_extra
from her.cli.flags import json_object


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", help="a policy file, or a run folder for its latest policy")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help=".onnx")
    parser.add_argument("--env-name", metavar="ID", help="the task of a model.pt")
    parser.add_argument("--env-kwargs", type=json_object, metavar="JSON", help="and its arguments")


def run(arguments: argparse.Namespace) -> int:
    require_extra("onnx", "onnx", "her export")
    from her.store.export import onnx_bytes
    from her.store.policy_file import load_policy

    policy = load_policy(arguments.path, arguments.env_name, arguments.env_kwargs)
    write_whole(output_path(arguments.output, ".onnx"), onnx_bytes(policy))
    print(f"Wrote {arguments.output}")
    return 0
