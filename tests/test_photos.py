import numpy as np
import pytest
from PIL import Image

from vicd.data import photos
from vicd.data.photos import PhotoError, list_photos, read_photo

GREY = Image.linear_gradient("L").resize((48, 32))
CLEAN = GREY.convert("RGB")


def rotated(path):
    exif = Image.Exif()
    exif[0x0112] = 6
    CLEAN.transpose(Image.Transpose.ROTATE_90).save(path, "JPEG", exif=exif, quality=95)


FORMS = {
    "rotated.jpg": rotated,
    "broken-exif.jpg": lambda path: CLEAN.save(path, exif=b"Exif\0\0nonsense", quality=95),
    "cmyk.jpg": lambda path: CLEAN.convert("CMYK").save(path, quality=95),
    "grey.png": GREY.save,
    "palette.png": GREY.convert("P").save,
    "16-bit.png": Image.fromarray(np.asarray(GREY).astype(np.uint16) * 257).save,
    "png.JPEG": lambda path: CLEAN.save(path, "PNG"),
    **{f"photo.{suffix}": CLEAN.save for suffix in ("webp", "tiff", "bmp", "avif", "heic")},
}


@pytest.mark.parametrize("name", FORMS)
def test_awkward_files_read_as_the_clean_one(tmp_path, name):
    FORMS[name](tmp_path / name)
    (found,) = list_photos(tmp_path)
    assert np.abs(np.asarray(read_photo(tmp_path / found), int) - np.asarray(CLEAN)).mean() < 2


def test_hidden_pixels_stay_hidden(tmp_path):
    Image.merge("RGBA", [*CLEAN.split(), Image.new("L", CLEAN.size)]).save(tmp_path / "a.png")
    assert (np.asarray(read_photo(tmp_path / "a.png")) == 255).all()


def test_clutter_is_not_listed(tmp_path):
    clutter = [".DS_Store", "a/._x.jpg", "__MACOSX/a/x.jpg", "a/Thumbs.db", "a/notes.txt"]
    for name in [*clutter, "a/.ipynb_checkpoints/x.jpg", "a/é 猫.JPG"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    assert [path.as_posix() for path in list_photos(tmp_path)] == ["a/é 猫.JPG"]


def test_a_huge_photo_is_refused_before_it_is_decoded(tmp_path, monkeypatch):
    CLEAN.save(tmp_path / "a.png")
    (tmp_path / "a.png").write_bytes((tmp_path / "a.png").read_bytes()[:60])
    with pytest.raises(PhotoError, match="unreadable"):
        read_photo(tmp_path / "a.png")
    monkeypatch.setattr(photos, "MAX_PIXELS", 1000)
    with pytest.raises(PhotoError, match="megapixels"):
        read_photo(tmp_path / "a.png")
