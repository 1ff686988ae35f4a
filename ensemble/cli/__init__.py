"""The `ensemble` command. Results go to stdout and progress to stderr. Commands import what they need when called."""

import logging
import os
import sys

import typer

from ensemble.cli import experiments, ratings, report, reproduce, serving
from ensemble.cli.stopping import stopping_on_signals
from ensemble.errors import EnsembleError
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
    serving.similar,
    serving.explain,
    experiments.run,
    reproduce.reproduce,
    report.report,
    experiments.tune,
    experiments.verify,
    ratings.generate,
):
    app.command()(command)


def main() -> None:
    logging.basicConfig(format="%(message)s")
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        with stopping_on_signals():
            app()
    except EnsembleError as error:
        print("Error:", "\n".join(map(printable, str(error).splitlines())), file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:  # such as stdout on a full disk
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
