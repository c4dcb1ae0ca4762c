"""The command line. Commands import their work only when they run, so that `--help` is quick."""

import gc
import io
import logging
import sys
from typing import Annotated

import typer

import slidewin
from slidewin.cli.console import say, stop_progress
from slidewin.cli.detect import detect
from slidewin.cli.evaluate import evaluate
from slidewin.cli.export import export
from slidewin.cli.match import match
from slidewin.cli.report import report
from slidewin.cli.train import train
from slidewin.cli.tune import tune
from slidewin.core.errors import SlidewinError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command(no_args_is_help=True)(detect)
app.command(no_args_is_help=True)(match)
app.command(no_args_is_help=True)(report)
app.command(no_args_is_help=True)(train)
app.command("eval", no_args_is_help=True)(evaluate)
app.command(no_args_is_help=True)(tune)
app.command(no_args_is_help=True)(export)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"slidewin {slidewin.__version__}")
        raise typer.Exit


@app.callback()
def _slidewin(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Find objects in images by scanning windows."""


class _Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


_MESSAGES = _Messages()


def main() -> None:
    """Run the command line. Bad input becomes one message and exit status 1."""
    gc.set_threshold(100_000)  # Importing Numba makes many objects and little garbage.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("slidewin")
    logger.setLevel(logging.INFO)
    logger.addHandler(_MESSAGES)
    logging.getLogger("distributed.client").disabled = True  # It would add its tracebacks to our one message.
    try:
        app(prog_name="slidewin")
    except SlidewinError as error:
        say(f"error: {error}")
        sys.exit(1)
    finally:
        stop_progress()
        gc.freeze()  # Spares the collection at exit.
