"""The `tf-plugin` command."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from tf_plugin._loader import library_path
from tf_plugin._repeats import find_repeats
from tf_plugin._terminal import printable


def _report(arguments: argparse.Namespace) -> None:
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    page = arguments.html
    if page is not None and (
        page.name.startswith("saved_model.pb") or page.resolve() == Path(arguments.model).resolve()
    ):
        raise ValueError(f"--html would write over a model: {page}")
    report = find_repeats(arguments.model)
    if page is not None:
        page.write_text(report.to_html(), encoding="utf-8")
    print(report.to_json() if arguments.json else report)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tf-plugin", description="Finds identical subgraphs in TensorFlow models."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    report = commands.add_parser("report", help="show what repeats in a model, without running it")
    report.add_argument("model", metavar="MODEL", help="a SavedModel, or a binary or text GraphDef")
    report.add_argument("--json", action="store_true", help="print all findings as JSON")
    report.add_argument("--html", type=Path, metavar="FILE", help="also write a page with drawings")
    report.set_defaults(run=_report)

    commands.add_parser(
        "library-path",
        help="print the path of the shared library, for TF_PLUGGABLE_DEVICE_LIBRARY_PATH",
    ).set_defaults(run=lambda _: print(library_path()))
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    try:
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os._exit(128 + signal.SIGPIPE)
    except (ValueError, OSError) as error:
        sys.exit(printable(f"tf-plugin: {error}"))
