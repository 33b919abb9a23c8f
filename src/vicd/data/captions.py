"""RoCOCO's caption files: each image's true captions, and then its altered ones."""

from pathlib import Path

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from vicd.core.errors import InputError, first_few, first_problem
from vicd.core.files import read_json
from vicd.data.sources import photos_in

ALTERED = 5
MAX_BYTES = 200_000_000


class Captioned(BaseModel):
    image: str
    caption: list[str] = Field(min_length=ALTERED + 1)

    @property
    def true(self) -> list[str]:
        return self.caption[:-ALTERED]

    @property
    def altered(self) -> list[str]:
        return self.caption[-ALTERED:]


def load_captions(path: Path) -> list[Captioned]:
    try:
        records = TypeAdapter(list[Captioned]).validate_python(read_json(path, MAX_BYTES))
    except ValidationError as error:
        raise InputError(
            f"{path} is not a list of {{image, caption}} whose last {ALTERED} captions are the "
            f"altered ones. {first_problem(error)}."
        ) from None
    if not records:
        raise InputError(f"{path} lists no images.")
    return records


def find_images(records: list[Captioned], folder: Path) -> list[Path]:
    """By their path in `folder`, or by their file name if it is unique there."""
    paths, by_name = photos_in(folder), dict[str, Path | None]()
    for path in paths:
        by_name[path.name] = None if path.name in by_name else path
    by_name |= {path.as_posix(): path for path in paths}
    found = [by_name.get(r.image) or by_name.get(Path(r.image).name) for r in records]
    if missing := [record.image for record, path in zip(records, found, strict=True) if not path]:
        raise InputError(f"{folder} lacks {first_few(missing, 3)}. Give the folder of the images.")
    return [folder / path for path in found if path]
