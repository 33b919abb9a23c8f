"""Writing files whole or not at all, and naming content by its hash."""

import hashlib
import os
import uuid
from pathlib import Path

from vicd.core.errors import InputError

PathLike = str | os.PathLike[str]


def digest(*parts: bytes | memoryview | str) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        data = os.fsencode(part) if isinstance(part, str) else part
        hasher.update(hashlib.sha256(data).digest())
    return hasher.hexdigest()[:20]


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old file or the new one, wherever this process is stopped."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".vicd-{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        draft.unlink(missing_ok=True)


def already_exists(path: Path) -> InputError:
    return InputError(
        f"{path} already exists and holds something else. "
        "Choose another --out, or replace it with --force."
    )


def write_results(contents: dict[Path, bytes], force: bool) -> None:
    """Write the files in order, or none of them if one would replace a different result."""
    for path, content in contents.items():
        if not force and path.exists() and path.read_bytes() != content:
            raise already_exists(path)
    for path, content in contents.items():
        write_atomically(path, content)
