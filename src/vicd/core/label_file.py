"""The user's labels and prompts, from a file or from Python. See docs/models.md."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vicd.core.errors import InputError
from vicd.core.files import PathLike, read_json, require_small
from vicd.core.labels import Labels
from vicd.core.tables import read_lines, read_rows

type LabelSource = PathLike | Sequence[Any] | Mapping[Any, Any]
type PromptSource = PathLike | Sequence[str]

PLACEHOLDER = r"\{\w*\}"
MAX_BYTES = 20_000_000
_LABEL = ("label", "labels", "name", "names", "class", "classes", "class_name", "class name")
_PROMPT = ("prompt", "prompts", "template", "templates")
_ID, _INDEX = ("wnid", "synset", "id"), ("index", "idx")
_WORDNET_ID = re.compile(r"n\d{8}")


@dataclass(frozen=True)
class Classes:
    labels: Labels
    prompts: tuple[tuple[str, ...], ...] = ()
    """Each class's own, if any has some."""
    templates: tuple[str, ...] = ()


@dataclass
class _Entry:
    label: str
    id: str = ""
    index: str = ""
    prompts: list[str] = field(default_factory=list)


def read_labels(source: LabelSource) -> Classes:
    where, content = _content(source, "--labels", _LABEL)
    templates: tuple[str, ...] = ()
    if isinstance(content, Mapping):
        key = next((k for k in ("id2label", *_LABEL) if _is_collection(content.get(k))), None)
        if key is not None:
            shared = next((content[name] for name in _PROMPT if name in content), None)
            templates = () if shared is None else _templates(shared, where)
            content = content[key]
    if not _is_collection(content):
        raise InputError(f"{where} must hold a list of labels, or labels with their prompts.")
    if isinstance(content, Mapping):
        entries = [_keyed(str(key), value, where) for key, value in content.items()]
    else:
        entries = [_listed(item, where) for item in content]
    entries = _in_order(_merged(entries), where)
    if len(entries) < 2:
        raise InputError(f"{where} names {len(entries)} classes. Give at least two, one to a line.")
    ids, prompts = tuple(e.id for e in entries), tuple(tuple(e.prompts) for e in entries)
    labels = Labels(tuple(entry.label for entry in entries), ids if any(ids) else ())
    return Classes(labels, prompts if any(prompts) else (), templates)


def read_templates(source: PromptSource) -> tuple[str, ...]:
    if isinstance(source, str) and re.search(PLACEHOLDER, source) and not os.path.isfile(source):  # noqa: PTH113
        return (source,)
    where, content = _content(source, "--prompts", _PROMPT)
    if isinstance(content, Mapping):
        content = next((content[name] for name in _PROMPT if name in content), None)
    elif _is_collection(content):
        content = [_cell(item, _PROMPT) if isinstance(item, Mapping) else item for item in content]
    return _templates(content, where)


def _content(source: object, option: str, columns: Sequence[str]) -> tuple[str, Any]:
    """Its name in messages, and what it holds, as JSON would have it."""
    if not isinstance(source, str | os.PathLike):
        is_list = isinstance(source, Iterable) and not isinstance(source, Mapping)
        return option, list(source) if is_list else source  # type: ignore[call-overload]
    path = Path(source)
    if not path.is_file():
        raise InputError(f"{option} {path} is not a file. Give a .txt, .csv or .json file.")
    if path.suffix.lower() == ".json":
        return str(path), read_json(path, MAX_BYTES)
    require_small(path, MAX_BYTES)
    if path.suffix.lower() in (".csv", ".tsv"):
        wanted = f"a {columns[0]!r} column"
        rows = read_rows(path, (*_LABEL, *_PROMPT), lambda header: header & {*columns}, wanted)
        if bare := [where for where, row in rows if not _cell(row, columns)]:
            raise InputError(f"{bare[0]} has no {columns[0]}.")
        return str(path), [row for _, row in rows]
    lines = [text for line in read_lines(path) if (text := line.strip())]
    if odd := next((line for line in lines if re.search(r"^#( |$)|[\0\t]", line)), None):
        raise InputError(
            f"{path} has the line {odd!r}. A text file takes one entry to a line, in UTF-8, with "
            "no comments or columns."
        )
    return str(path), lines


def _is_collection(value: object) -> bool:
    return isinstance(value, list | tuple | Mapping)


def _cell(row: Mapping[str, Any], names: Sequence[str]) -> Any:
    return next((row[name] for name in names if row.get(name) not in (None, "")), "")


def _listed(item: Any, where: str) -> _Entry:
    if not isinstance(item, Mapping):
        label = _text(item, where)
        first, _, rest = label.partition(" ")
        return (
            _Entry(rest.strip(), first) if rest and _WORDNET_ID.fullmatch(first) else _Entry(label)
        )
    names = [_text(item[name], where) for name in _LABEL if item.get(name) not in (None, "")]
    # Beside a name, a "label" or an "id" that is a number is the index.
    words = [name for name in names if not name.isdecimal()] or names or [_text("", where)]
    id_, index = str(_cell(item, _ID)), str(_cell(item, _INDEX))
    if id_.isdecimal():
        id_, index = "", index or id_
    index = index or next((name for name in names if name not in words), "")
    return _Entry(words[0], id_, index, _texts(_cell(item, _PROMPT) or [], where))


def _keyed(key: str, value: Any, where: str) -> _Entry:
    if isinstance(value, int):
        return _Entry(_text(key, where), index=str(value))
    texts = _texts(value, where)
    if _WORDNET_ID.fullmatch(key) and isinstance(value, str):
        return _Entry(texts[0], key)
    if key.isdecimal() and len(texts) == 1:
        return _Entry(texts[0], index=key)
    if key.isdecimal() and len(texts) == 2 and _WORDNET_ID.fullmatch(texts[0]):
        return _Entry(texts[1], texts[0], key)
    return _Entry(_text(key, where), prompts=texts)


def _text(value: object, where: str) -> str:
    text = " ".join(str(value).replace("\0", " ").split())
    if value is None or _is_collection(value) or not text:
        raise InputError(f"{where} has {value!r} where a label or a prompt should be.")
    return text


def _texts(value: object, where: str) -> list[str]:
    return [_text(item, where) for item in (value if isinstance(value, list | tuple) else [value])]


def _templates(content: object, where: str) -> tuple[str, ...]:
    templates = _texts(content, where)
    if not templates or (bare := [t for t in templates if not re.search(PLACEHOLDER, t)]):
        found = f"the prompt {bare[0]!r}" if templates else "no prompt"
        raise InputError(f"{where} has {found}. Mark the label's place, as in 'a photo of a {{}}.'")
    return tuple(templates)


def _merged(entries: Iterable[_Entry]) -> list[_Entry]:
    """A table gives a class one row for each of its prompts."""
    merged: list[_Entry] = []
    with_prompts: dict[tuple[str, str], _Entry] = {}
    for entry in entries:
        key = entry.label, entry.id
        if entry.prompts and (first := with_prompts.setdefault(key, entry)) is not entry:
            first.prompts += entry.prompts
        else:
            merged.append(entry)
    return merged


def _in_order(entries: list[_Entry], where: str) -> list[_Entry]:
    if not any(entry.index for entry in entries):
        return entries
    by_index = {entry.index.removesuffix(".0"): entry for entry in entries}
    if missing := [index for index in range(len(entries)) if str(index) not in by_index]:
        raise InputError(f"{where} has no class with the index {missing[0]}. Count them from 0.")
    return [by_index[str(index)] for index in range(len(entries))]
