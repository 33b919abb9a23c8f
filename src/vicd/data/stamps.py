"""Each image that `vicd pairs` writes says inside itself what it was made from."""

import io
import json
from dataclasses import asdict, dataclass
from pathlib import Path

from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo

from vicd.core.files import write_atomically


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


def write_stamped(path: Path, image: Image.Image, stamp: Stamp) -> None:
    text, content = PngInfo(), io.BytesIO()
    text.add_text("vicd", json.dumps(asdict(stamp)))
    # PNG, because JPEG would let the fill change pixels outside the mask.
    image.save(content, "PNG", pnginfo=text, compress_level=1, icc_profile=None)
    write_atomically(path, content.getvalue())


def read_stamp(path: Path) -> Stamp | None:
    """Reads the header alone. None for a file that is missing or that vicd did not write."""
    try:
        with PngImageFile(path) as image:
            return Stamp(**json.loads(image.info["vicd"]))
    except (OSError, SyntaxError, KeyError, ValueError, TypeError):
        return None
