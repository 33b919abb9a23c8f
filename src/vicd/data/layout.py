"""What a photo's place in its folder says about its class and its split."""

from collections.abc import Collection
from pathlib import PurePath
from typing import NamedTuple

SPLIT_FOLDERS = {"train": "", "val": "test", "valid": "test", "validation": "test", "test": "test"}
"""What a data set holds out stays held out. Its training photos are split by hash."""


class Place(NamedTuple):
    label: str
    """Empty in a flat folder."""
    split: str
    within: str
    """The rest of the path, without the extension."""


class Layout:
    """`[<split>/][<class>/]<stem>`, for paths relative to one root."""

    def __init__(self, paths: Collection[PurePath]) -> None:
        tops = {path.parts[0].casefold() for path in paths if len(path.parts) > 1}
        self._only_splits = tops <= SPLIT_FOLDERS.keys()

    def place(self, path: PurePath) -> Place:
        folders, split = list(path.parts[:-1]), ""
        # Beside bus/ and car/, train/ is a class.
        is_split = len(folders) > 1 or self._only_splits
        if folders and is_split and folders[0].casefold() in SPLIT_FOLDERS:
            split = SPLIT_FOLDERS[folders.pop(0).casefold()]
        return Place(folders[0] if folders else "", split, "/".join([*folders[1:], path.stem]))
