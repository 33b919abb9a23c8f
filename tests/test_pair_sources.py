"""Pairs from folders that vicd did not write."""

import shutil
import unicodedata
import zipfile

import numpy as np
import pytest
import tiny
from PIL import Image

import vicd

WNIDS = {"train": "n01440764", "val": "n03417042"}


def save(image, path, *arguments, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, *arguments, **options)


def described(pairs):
    return {pair.name: (pair.signal.name, pair.baseline.name, pair.given_split) for pair in pairs}


@pytest.fixture
def fornet(tmp_path):
    """The validation photos are in one flat folder, as ImageNet ships them."""
    turned = Image.Exif()
    turned[0x0112] = 6
    photo = Image.linear_gradient("L").resize((60, 40)).convert("RGB")
    for part, wnid in WNIDS.items():
        folder = tmp_path / "imagenet" / part / (wnid if part == "train" else "")
        for stem in (f"{part}_1", f"{part}_without_background"):
            save(photo, folder / f"{stem}.JPEG", exif=turned)
        for stem in (f"{part}_1", f"{part}_without_photo"):
            small = photo.resize((32, 24))
            save(small, tmp_path / "fornet" / part / "backgrounds" / wnid / f"{stem}.JPEG")
            save(small, tmp_path / "fornet" / part / "foregrounds" / wnid / f"{stem}.WEBP")
    return tmp_path / "imagenet", tmp_path / "fornet"


@pytest.mark.parametrize("packed", [False, True])
def test_fornet(fornet, packed, caplog):
    imagenet, root = fornet
    for part in WNIDS if packed else ():
        shutil.make_archive(root / f"backgrounds_{part}", "zip", root, f"{part}/backgrounds")
        with zipfile.ZipFile(root / f"backgrounds_{part}.zip", "a") as archive:
            archive.writestr(f"__MACOSX/{part}_1.JPEG", "")
        shutil.rmtree(root / part)
    pairs = vicd.load_pairs(imagenet, root)
    assert described(pairs) == {
        "n01440764/train_1": ("train_1.JPEG", "train_1.JPEG", ""),
        "n03417042/val_1": ("val_1.JPEG", "val_1.JPEG", "test"),
    }
    assert "2 photos that have no baseline" in caplog.text
    for pair in pairs:
        signal, baseline = (np.asarray(side, int) for side in pair.images())
        assert np.abs(signal - baseline).mean() < 2
    part = root / ("backgrounds_val.zip" if packed else "val")
    assert list(described(vicd.load_pairs(imagenet, part))) == ["n03417042/val_1"]


def test_two_folders_give_the_pair_folders_circuit(planted, colour_pairs, red_circuit):
    save(tiny.coloured(0, 0), colour_pairs / "signal" / "red_thing" / "alone.png")
    pairs = vicd.load_pairs(colour_pairs / "signal", colour_pairs / "baseline")
    circuit = vicd.discover(planted, pairs, "red thing", threshold=0.5)
    assert (circuit.scores, circuit.evaluation) == (red_circuit.scores, red_circuit.evaluation)


def test_flat_baselines_must_leave_no_doubt(tmp_path):
    for name in ("photos/cat/a.jpg", "photos/dog/b.jpg", "filled/a.png", "filled/b.png"):
        save(tiny.coloured(0, 0), tmp_path / name)
    pairs = vicd.load_pairs(tmp_path / "photos", tmp_path / "filled")
    assert described(pairs) == {"cat/a": ("a.jpg", "a.png", ""), "dog/b": ("b.jpg", "b.png", "")}
    save(tiny.coloured(0, 0), tmp_path / "photos/dog/a.jpg")
    with pytest.raises(vicd.InputError, match="could belong to"):
        vicd.load_pairs(tmp_path / "photos", tmp_path / "filled")


def _turned(image, path):
    exif = Image.Exif()
    exif[0x0112] = 3
    save(image.rotate(180), path.with_name(f"{path.name}.png"), exif=exif)


_FORMS = [
    _turned,
    lambda image, path: save(image, path.with_name(f"{path.name}.JPEG"), "PNG"),
    lambda image, path: save(image.convert("RGBA"), path.with_name(f"{path.name}.TIFF")),
    lambda image, path: save(image.convert("CMYK"), path.with_name(f"{path.name}.tif")),
    lambda image, path: save(image, path.with_name(f"{path.name}.webp"), lossless=True),
    lambda image, path: save(image, path.with_name(f"{path.name}.Bmp")),
]


@pytest.mark.parametrize("layout", ["{split}/{side}", "{side}/{split}"])
def test_an_awkward_folder_gives_the_clean_ones_figures(planted, red_circuit, tmp_path, layout):
    clean, awkward = tmp_path / "clean", tmp_path / "déjà vu 猫"
    spellings = {"red thing": ["RED_THING", "Red Thing"], "green thing": ["2", "2"]}
    for channel, (label, folders) in enumerate(spellings.items()):
        for number in range(12):
            sides = tiny.coloured(channel, 500 + number), tiny.coloured(None, 500 + number)
            tiny.write_pair(clean, f"{label}/{number}", *sides)
            for turn, side in enumerate(("signal", "baseline")):
                stem = unicodedata.normalize(("NFC", "NFD")[turn], f"é {number}.v2")
                parent = awkward / layout.format(split=("train", "Val")[number % 2], side=side)
                _FORMS[(number + turn) % len(_FORMS)](sides[turn], parent / folders[turn] / stem)
                (parent / "empty").mkdir(exist_ok=True)
                (parent / folders[turn] / f"._{stem}.png").write_bytes(b"\0")
                (parent / folders[turn] / f"cut.{number}.png").write_bytes(b"\x89PNG")

    figures = [
        vicd.evaluate(planted, red_circuit, folder, all_pairs=True, precision="fp32")
        for folder in (clean, awkward)
    ]
    for name, figure in figures[0].figures.items():
        assert figures[1].figures[name].count == figure.count == 12
        assert figures[1].figures[name].value == pytest.approx(figure.value)
    assert figures[1].dropped == {"unreadable": 12}


def test_a_class_may_be_called_train(tmp_path):
    for name in ("train/a", "bus/a"):
        tiny.write_pair(tmp_path, name, tiny.coloured(0, 0), tiny.coloured(None, 0))
    assert vicd.load_pairs(tmp_path).classes == {"train": 1, "bus": 1}
