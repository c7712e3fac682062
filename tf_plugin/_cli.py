"""The `tf-plugin` command."""

import argparse
import json
import logging
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from tf_plugin._loader import library_path, native
from tf_plugin._models.files import is_model_file
from tf_plugin._models.publish import write_file, writing
from tf_plugin._models.signals import run_guarded
from tf_plugin._options import resolve, to_proto
from tf_plugin._report.repeats import find_repeats
from tf_plugin._rewrite.result import OptimizedModel
from tf_plugin._rewrite.rewrite import Request, rewrite
from tf_plugin._text.progress import progress
from tf_plugin._text.terminal import printable
from tf_plugin._verify.inputs import Inputs
from tf_plugin._verify.verify import TOLERANCE, Plan, verify_models


def _report(arguments: argparse.Namespace) -> None:
    native()  # Says what to install, if anything is missing.
    page = arguments.html
    if page is not None and _is_a_model(page, arguments.model):
        raise ValueError(f"--html would write over a model: {page}")
    report = find_repeats(arguments.model)
    if page is not None:
        write_file(page, report.to_html().encode())
    print(report.to_json() if arguments.json else report)


def _is_a_model(page: Path, model: str) -> bool:
    file = page.resolve()
    if page.name.startswith("saved_model.pb") or file == Path(model).resolve():
        return True
    with writing(str(page)):
        return file.is_file() and is_model_file(str(file))


def _optimize(arguments: argparse.Namespace) -> None:
    if not arguments.verify and (arguments.inputs, arguments.tolerance) != (None, TOLERANCE):
        raise ValueError("--inputs and --tolerance are for the check: add --verify")
    native()  # Says what to install, if anything is missing.
    options = resolve(to_proto(skip=_split(arguments.skip) or None), " ".join(arguments.option))
    plan = _plan(arguments) if arguments.verify else None

    def work() -> OptimizedModel:
        with progress() as show:
            request = Request(
                options,
                _split(arguments.outputs),
                _split(arguments.feeds),
                arguments.signatures_only,
                arguments.force,
                plan,
                show,
            )
            return rewrite(arguments.source, arguments.destination, request)

    result = run_guarded(work, exits=True)  # Unwinding gives the terminal its cursor back.
    print(result.to_json() if arguments.json else result)


def _verify(arguments: argparse.Namespace) -> None:
    plan = _plan(arguments)
    with progress() as show:
        verification = verify_models(arguments.before, arguments.after, plan, show)
    print(
        json.dumps(verification.to_dict(), indent=2) if arguments.json else verification, flush=True
    )
    if (problem := verification.problem()) is not None:
        raise ValueError(problem)


def _plan(arguments: argparse.Namespace) -> Plan:
    if not 0 <= arguments.tolerance < 1:
        raise ValueError(f"--tolerance must be at least 0 and below 1, not {arguments.tolerance}")
    native()
    logging.getLogger("tensorflow").setLevel(logging.ERROR)  # Its loaders are deprecated.
    return Plan(
        Inputs(arguments.inputs),
        _split(arguments.outputs),
        arguments.signatures_only,
        arguments.tolerance,
    )


def _split(lists: list[str]) -> list[str]:
    return [name.strip() for names in lists for name in names.split(",") if name.strip()]


def _add_shared_flags(command: argparse.ArgumentParser, signatures_only: str) -> None:
    command.add_argument(
        "--outputs",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="the nodes that are fetched, besides those of signatures; a GraphDef needs this",
    )
    command.add_argument("--signatures-only", action="store_true", help=signatures_only)
    command.add_argument(
        "--inputs", metavar="FILE", help="an .npz file of inputs to check with, by name"
    )
    command.add_argument(
        "--tolerance",
        type=float,
        default=TOLERANCE,
        help="of the check, relative; default %(default)g",
    )
    command.add_argument("--json", action="store_true", help="print the result as JSON")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tf-plugin", description="Finds identical subgraphs in TensorFlow models."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    optimize = commands.add_parser("optimize", help="write a smaller model that needs no plugin")
    optimize.add_argument(
        "source", metavar="SOURCE", help="a SavedModel, or a binary or text GraphDef"
    )
    optimize.add_argument("destination", metavar="DESTINATION", help="the folder or file to write")
    optimize.add_argument(
        "--force", action="store_true", help="replace DESTINATION if it is one model"
    )
    optimize.add_argument("--verify", action="store_true", help="write only if `verify` passes")
    optimize.add_argument(
        "--option",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="as in TF_PLUGIN_OPTIONS, such as exclude=head/*",
    )
    optimize.add_argument(
        "--skip",
        nargs="+",
        action="extend",
        default=[],
        metavar="PASS",
        help="passes not to run; `tf-plugin options` lists them",
    )
    optimize.add_argument(
        "--feeds",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="the nodes that are fed, besides placeholders and those of signatures",
    )
    _add_shared_flags(optimize, "also drop what serving does not need, such as other functions")
    optimize.set_defaults(run=_optimize)

    verify = commands.add_parser("verify", help="run two models and compare their results")
    verify.add_argument("before", metavar="BEFORE", help="the original model")
    verify.add_argument("after", metavar="AFTER", help="the rewritten model")
    _add_shared_flags(verify, "check the signatures alone, without gradients")
    verify.set_defaults(run=_verify)

    report = commands.add_parser("report", help="show what repeats in a model, without running it")
    report.add_argument("model", metavar="MODEL", help="a SavedModel, or a binary or text GraphDef")
    report.add_argument("--json", action="store_true", help="print all findings as JSON")
    report.add_argument("--html", type=Path, metavar="FILE", help="also write a page with drawings")
    report.set_defaults(run=_report)

    commands.add_parser("options", help="list the options and the passes").set_defaults(
        run=lambda _: print(native().options_help())
    )
    commands.add_parser(
        "library-path",
        help="print the path of the shared library, for TF_PLUGGABLE_DEVICE_LIBRARY_PATH",
    ).set_defaults(run=lambda _: print(library_path()))
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    arguments = _parser().parse_args(argv)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    try:
        arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os._exit(128 + signal.SIGPIPE)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except (ValueError, OSError, RuntimeError, ImportError) as error:
        sys.exit(printable(f"tf-plugin: {error}"))
