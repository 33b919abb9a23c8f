"""Writing files whole or not at all, and naming content by its hash."""

import hashlib
import json
import os
import uuid
from importlib.metadata import version
from pathlib import Path
from typing import Any

from vicd.core.errors import InputError

PathLike = str | os.PathLike[str]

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


def read_json(path: Path, max_bytes: int) -> Any:
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path} is over {max_bytes // 10**6} MB, which is the limit.")
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}).") from None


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
