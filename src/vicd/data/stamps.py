"""Each image that `vicd pairs` writes says inside itself what it was made from."""

import io
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngImageFile, putchunk

from vicd.core.files import write_atomically

_HEADER_BYTES = 33  # PNG's signature and its IHDR chunk


@dataclass(frozen=True)
class Stamp:
    folder: str
    """A hash of the photo folder's location."""
    source: str
    """The photo's path within that folder."""
    photo: str
    """A hash of the photo's bytes."""
    recipe: str
    """A hash of the photo and of all else that decides the pixels."""
    rejection: str = ""

    @property
    def origin(self) -> tuple[str, str]:
        return self.folder, self.source


def encoded(image: Image.Image) -> bytes:
    """As PNG, because JPEG would let the fill change pixels outside the mask."""
    content = io.BytesIO()
    image.save(content, "PNG", compress_level=1, icc_profile=None)
    return content.getvalue()


def write_stamped(path: Path, png: bytes, stamp: Stamp) -> None:
    """The stamp is put into the encoded image, which many pairs may then share."""
    chunk = io.BytesIO()
    putchunk(chunk, b"tEXt", b"vicd\0" + json.dumps(asdict(stamp)).encode())
    write_atomically(path, png[:_HEADER_BYTES] + chunk.getvalue() + png[_HEADER_BYTES:])


def read_stamp(path: Path) -> Stamp | None:
    """Reads the header alone. None for a file that is missing or that vicd did not write."""
    try:
        with PngImageFile(path) as image:
            return Stamp(**json.loads(image.info["vicd"]))
    except OSError, SyntaxError, KeyError, ValueError, TypeError:
        return None
