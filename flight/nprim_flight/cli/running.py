"""Runs a command, and turns whatever goes wrong into one line and an exit status."""

import atexit
import errno
import gc
import logging
import signal
import sys
from typing import NoReturn

import typer

from nprim_models.errors import InputError, NprimError, shortened

_YOUNG_PER_FULL_COLLECTION = 200  # at the usual 10, full collections take a fifth of the time to load the libraries
_LONGEST_WORD = 300  # characters: a deep path fits
_LONGEST_REFUSAL = 1000  # characters: a wrong key fits, with all the keys of the largest table


def application(summary: str, *groups: typer.Typer) -> typer.Typer:
    """One command line with all the commands of these groups."""
    app = typer.Typer(help=summary, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
    for group in groups:
        app.add_typer(group)
    return app


def run(app: typer.Typer) -> None:
    """Run the command that `sys.argv` names. Wrong input exits with status 2, and any other failure with 1."""
    gc.set_threshold(700, 10, _YOUNG_PER_FULL_COLLECTION)
    atexit.register(gc.freeze)  # or Python spends 0.4 s on freeing the libraries, after the work is done
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it warns of a read-only home, and then does without
    try:
        status = app(sys.argv[1:] or ["--help"], prog_name="nprim", standalone_mode=False)
    except typer.TyperException as error:
        _fail(2, error.format_message())
    except InputError as error:
        _fail(2, str(error))
    except NprimError as error:
        _fail(1, str(error))
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EROFS) and error.filename:
            _fail(2, f"cannot use {error.filename}: {error.strerror}; work on a copy, in a folder you can write to")
        _fail(2 if error.errno == errno.ENAMETOOLONG else 1, str(error))
    except ModuleNotFoundError as error:
        on_jetson = ", or on a Jetson, NVIDIA's build" if error.name == "torch" else ""
        _fail(1, f"this command needs {error.name}: install the project with its `sim` extra{on_jetson}")
    if status:  # Typer turns Ctrl-C into a status
        _fail(1, "interrupted; finished work is kept, and the same command resumes")


def _fail(status: int, message: str) -> NoReturn:
    """A refusal may repeat input of any size. Other failures list all that is wrong, and are not cut."""
    line = " ".join(shortened(word, _LONGEST_WORD) for word in " ".join(message.splitlines()).split(" "))
    print(f"nprim: {shortened(line, _LONGEST_REFUSAL) if status == 2 else line}", file=sys.stderr)
    sys.exit(status)
