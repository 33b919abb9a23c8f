"""Arguments in, tables out."""

import atexit
import gc
import io
import logging
import os
import sys
import warnings

import vicd
from vicd.cli import steering, studies
from vicd.cli.commands import app

app.add_typer(steering.app)
app.add_typer(studies.app)


def _leave_objects_unfreed() -> None:
    """Freeing them is slow. triton's bindings then list them as leaks, which nobody need read."""
    gc.freeze()
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def main() -> None:
    # Importing torch makes a million objects, which the collector would scan again and again.
    gc.set_threshold(100_000)
    atexit.register(_leave_objects_unfreed)
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    if isinstance(sys.stdout, io.TextIOWrapper):  # A label may be in any script.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Odd photos are handled or skipped with a message of our own.
    warnings.filterwarnings("ignore", module=r"PIL\.")
    log = logging.getLogger("vicd")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        app(prog_name="vicd")
    except vicd.InputError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        if error.strerror is None:
            raise
        where = f"{error.filename}: " * bool(error.filename)
        sys.exit(f"Error: {where}{error.strerror}. Fix that, and run the command again.")
