"""The `tf-plugin` command."""

import argparse
from collections.abc import Sequence

from tf_plugin._loader import library_path


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tf-plugin", description="Finds identical subgraphs in TensorFlow models."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    commands.add_parser(
        "library-path",
        help="print the path of the shared library, for TF_PLUGGABLE_DEVICE_LIBRARY_PATH",
    ).set_defaults(run=lambda _: print(library_path()))
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    arguments.run(arguments)
