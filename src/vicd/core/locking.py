"""One run at a time for each output."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from vicd.core.errors import InputError
from vicd.core.files import PathLike


@contextmanager
def exclusive(out: PathLike | None, *, is_folder: bool = False) -> Iterator[None]:
    """Also shows, before any work, that `out` can be written. A killed run's lock lapses."""
    if out is None:
        yield
        return
    out = Path(out)
    path = out / ".vicd-lock" if is_folder else out.with_name(f".{out.name}.lock")
    made = [folder for folder in path.parents if not folder.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(f"Another run is writing {out}. Wait, or choose another --out.") from None
    try:
        yield
    finally:
        lock.release()
        with suppress(OSError):
            path.unlink()
            for folder in made:  # A refused run leaves nothing behind.
                folder.rmdir()
