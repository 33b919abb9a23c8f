"""Writing files whole or not at all, and naming content by its hash."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from vicd.core.errors import InputError

type PathLike = str | os.PathLike[str]

_VERSIONED = ("vicd", "torch", "timm", "transformers", "open-clip-torch", "pillow")


def digest(*parts: bytes | memoryview | str) -> str:
    hasher = hashlib.sha256()
    for part in parts:
        data = os.fsencode(part) if isinstance(part, str) else part
        hasher.update(hashlib.sha256(data).digest())
    return hasher.hexdigest()[:20]


def versions() -> dict[str, str]:
    """Of the packages that a result depends on."""
    return {package: version(package) for package in _VERSIONED}


def require_small(path: Path, max_bytes: int) -> None:
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path} is over {max_bytes // 10**6} MB, which is the limit.")


def read_json(path: Path, max_bytes: int) -> Any:
    require_small(path, max_bytes)
    try:
        return json.loads(path.read_bytes(), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}).") from None


def _without_repeats(items: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(items)) < len(items):
        raise ValueError("an object repeats a key")
    return found


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """A full disk's error names no file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old file or the new one, wherever this process is stopped."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".vicd-{uuid.uuid4().hex}.tmp")
    try:
        with writing(path):
            draft.write_bytes(content)
            draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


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
