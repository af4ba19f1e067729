"""The `samevoice` command: gathers the subcommands, and turns bad input into one line and exit status 2."""

import importlib
import io
import logging
import os
import pkgutil
import signal
import sys
from collections.abc import Sequence
from contextvars import copy_context
from typing import Annotated

import typer

from samevoice import progress
from samevoice.cli import commands
from samevoice.cli.console import ProgressDisplay, say, warn
from samevoice.errors import InputError

BAD_INPUT = 2

app = typer.Typer(rich_markup_mode=None, add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})
for module in pkgutil.iter_modules(commands.__path__):
    app.add_typer(importlib.import_module(f"{commands.__name__}.{module.name}").app)


@app.callback(invoke_without_command=True)
def _root(context: typer.Context, version: Annotated[bool, typer.Option("--version")] = False) -> None:
    """Is this the same speaker? Calibrated likelihood ratios that stay honest on short, noisy audio."""
    if version:
        from importlib import metadata

        say(f"samevoice {metadata.version('samevoice')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        typer.echo(context.get_help())


class _Warnings(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warn(record.getMessage())


def run(arguments: Sequence[str]) -> int:
    """Run one command and return its exit status."""
    context, display, handler = copy_context(), ProgressDisplay(), _Warnings(logging.WARNING)
    context.run(progress.listener.set, display)
    logging.getLogger("samevoice").addHandler(handler)
    try:
        return context.run(app, list(arguments), prog_name="samevoice", standalone_mode=False) or 0
    except InputError as error:
        problems = [str(error), *getattr(error, "__notes__", [])]
    except typer.TyperException as error:
        problems = [f"{error.format_message()} See --help."]
    except OSError as error:
        problems = [f"{error.filename}: {error.strerror}; check the path" if error.filename else str(error)]
    except MemoryError:
        problems = ["out of memory; give less input at once, or use fewer --workers"]
    finally:
        display.close()
        logging.getLogger("samevoice").removeHandler(handler)
    for problem in problems:
        warn(problem)
    return BAD_INPUT


def main() -> None:
    # Unwind on SIGTERM as on Ctrl-C, so that drafts and scratch folders are removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    status = run(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            warn(f"the output cannot be written ({error.strerror}); check the free space")
            status = BAD_INPUT
    sys.exit(status)
