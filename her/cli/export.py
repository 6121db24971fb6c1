"""Write a policy, normaliser included, as ONNX, for use without this package."""

import argparse

from her.base.files import output_path, write_whole
from her.base.imports import require_extra
from her.cli.flags import add_loading_flags, json_object, policy_from
from her.store.outputs import require_harmless


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", help="A policy file, or a run folder.")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="The .onnx to write.")
    parser.add_argument(
        "--env-name", metavar="ID", help="The task, which a model.pt does not name."
    )
    parser.add_argument("--env-kwargs", type=json_object, metavar="JSON", help="Its arguments.")
    add_loading_flags(parser)


def run(arguments: argparse.Namespace) -> int:
    require_harmless(arguments.output, [arguments.path])
    require_extra("onnxscript", "onnx", "her export")
    from her.store.export import onnx_bytes

    policy = policy_from(arguments, arguments.env_name)
    write_whole(output_path(arguments.output, ".onnx"), onnx_bytes(policy))
    print(f"Wrote {arguments.output}")
    return 0
