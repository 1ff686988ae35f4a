"""The `ensemble` command. Results go to stdout and progress to stderr. Commands import what they need when called."""

import logging
import os
import sys
from pathlib import Path

import typer

from ensemble.cli import experiments, ratings, report, reproduce, serving, update
from ensemble.cli.options import with_input_options
from ensemble.cli.stopping import stopping_on_signals
from ensemble.errors import EnsembleError, InputError
from ensemble.text import printable

app = typer.Typer(
    help="Accurate, fast rating prediction. Exit status: 0 done, 1 a target missed or a member failed, 2 bad input.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    ratings.inspect,
    ratings.fit,
    serving.predict,
    serving.recommend,
    serving.evaluate,
    serving.similar,
    serving.explain,
    update.update,
    experiments.run,
    reproduce.reproduce,
    report.report,
    experiments.tune,
    experiments.split,
    experiments.verify,
    ratings.generate,
):
    app.command()(with_input_options(command))


def _prepare_streams() -> None:
    """Python makes a stream None if it was closed before the start, as `>&-` does."""
    if sys.stdin is None:
        sys.stdin = Path(os.devnull).open()  # noqa: SIM115
    if sys.stderr is None:
        sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
    if sys.stdout is None:
        raise InputError(f"stdout is closed, so the results have nowhere to go; to drop them, send it to {os.devnull}")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]


def _run_command() -> None:
    try:
        with stopping_on_signals():
            app()
    finally:
        sys.stdout.flush()  # here, where a failure can still be put into words


def _discard_stdout() -> None:
    """Or Python would try once more to write what is left, on its way out, and complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def main() -> None:
    """Run the command that `sys.argv` names, and exit with its status."""
    try:
        _prepare_streams()
        logging.basicConfig(format="%(message)s")
        _run_command()
    except EnsembleError as error:
        message = "\n".join(printable(line) for line in str(error).splitlines())
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(error.exit_status)
    except BrokenPipeError:  # the reader has had enough, as `head` has; Typer answers that in the same way
        _discard_stdout()
        sys.exit(1)
    except OSError as error:  # such as stdout on a full disk
        _discard_stdout()
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
