import csv

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import vicd
from vicd.data.inpainting import inpaint
from vicd.data.masks import read_mask

HOLE = np.zeros((60, 80), dtype=bool)
HOLE[20:40, 30:55] = True


def scene(seed):
    """A red object on a green, textured ground."""
    pixels = np.random.default_rng(seed).integers(0, 80, (60, 80, 3), dtype=np.uint8)
    pixels[~HOLE, 1] += 150
    pixels[HOLE, 0] += 170
    return Image.fromarray(pixels)


class Folders:
    def __init__(self, root):
        self.photos, self.masks, self.out = root / "photos", root / "masks", root / "pairs"

    def add(self, name, seed, mask=HOLE):
        for path, image in (
            (self.photos / name, scene(seed)),
            (self.masks / f"{name}.png", Image.fromarray(mask)),
        ):
            path.parent.mkdir(parents=True, exist_ok=True)
            image.save(path)

    def make(self, **options):
        return vicd.make_pairs(self.photos, self.out, masks=self.masks, **options)

    def pairs(self):
        return {pair.name: pair for pair in vicd.load_pairs(self.out)}


@pytest.fixture
def folders(tmp_path):
    folders = Folders(tmp_path)
    for seed, name in enumerate(["cat/a.png", "cat/b.png", "dog/a.png"]):
        folders.add(name, seed)
    return folders


@given(st.integers(1, 400), st.integers(1, 400), st.floats(0, 1), st.floats(0, 1))
def test_the_fill_stays_inside_the_mask(height, width, down, across):
    pixels = np.random.default_rng(0).integers(0, 256, (height, width, 3), dtype=np.uint8)
    hole = np.zeros((height, width), dtype=bool)
    hole[int(down * height) :, : int(across * width)] = True
    assert (np.asarray(inpaint(Image.fromarray(pixels), hole))[~hole] == pixels[~hole]).all()


def test_the_object_gives_way_to_the_background_and_its_texture(folders):
    folders.make()
    signal, baseline = map(np.asarray, folders.pairs()["cat/a"].images())
    assert (signal == np.asarray(scene(0))).all()
    assert (signal[~HOLE] == baseline[~HOLE]).all()
    assert baseline[HOLE].mean(axis=0) == pytest.approx(signal[~HOLE].mean(axis=0), abs=8)
    assert (baseline[HOLE].std(axis=0) > 0.6 * signal[~HOLE].std(axis=0)).all()


def test_photos_that_give_no_pair_are_counted_on_every_run(folders):
    folders.add("cat/large.png", 3, ~HOLE)
    folders.add("cat/empty.png", 4, HOLE & False)
    folders.add("cat/tall.png", 5, HOLE.T)
    folders.add("cat/cut.png", 6)
    (folders.photos / "cat/cut.png").write_bytes((folders.photos / "cat/cut.png").read_bytes()[:99])
    scene(7).save(folders.photos / "cat/unmasked.png")
    reasons = ["mask over 80% of the frame", "empty mask", "mask of another shape", "unreadable"]
    for _ in range(2):
        assert folders.make().skipped == dict.fromkeys([*reasons, "no mask"], 1)
    assert set(folders.pairs()) == {"cat/a", "cat/b", "dog/a"}


def test_a_rerun_redoes_only_what_changed(folders):
    assert (folders.make().made, folders.make().made) == (3, 0)
    folders.add("cat/a.png", 9)
    folders.add("cat/b.png", 1, np.roll(HOLE, 5))
    summary = folders.make()
    assert (summary.made, summary.unchanged) == (2, 1)
    assert folders.pairs()["cat/a"].images()[0].tobytes() == scene(9).tobytes()
    (folders.out / "baseline/dog/a.png").unlink()
    assert folders.make().made == 1
    folders.add("dog/a.png", 2, ~HOLE)
    folders.make()
    assert set(folders.pairs()) == {"cat/a", "cat/b"}


def test_a_moved_photo_folder_keeps_its_pairs(folders, tmp_path):
    folders.make()
    folders.photos = folders.photos.rename(tmp_path / "moved")
    assert (folders.make().made, len(folders.pairs())) == (0, 3)
    folders.add("cat/a.png", 9)
    assert (folders.make().made, len(folders.pairs())) == (1, 3)


def test_photos_with_one_stem_all_keep_their_pairs(folders, tmp_path):
    folders.make()
    for seed, name in enumerate(["cat/a.bmp", "cat/deep/a.png", "cat/A.png"], start=3):
        folders.add(name, seed)
    folders.make()
    other = Folders(tmp_path / "other")
    other.out = folders.out
    other.add("cat/a.png", 6)
    other.make()
    signals = [pair.images()[0].tobytes() for pair in folders.pairs().values()]
    assert sorted(signals) == sorted(scene(seed).tobytes() for seed in range(7))
    assert len({name.casefold() for name in folders.pairs()}) == 7
    assert folders.make().made == other.make().made == 0


def test_the_users_files_and_edits_stay(folders):
    folders.make()
    table = folders.out / "pairs.csv"
    table.write_text("pair,split,why\ncat/a,test,blurry\ncat/b,test,\n")
    folders.make()
    assert "cat/a,,,,test,blurry" in table.read_text()
    assert "dog/a" in table.read_text()

    scene(8).save(folders.out / "baseline/cat/a.png")
    with pytest.raises(vicd.InputError, match="--force"):
        folders.make()
    assert folders.pairs()["cat/a"].images()[1].tobytes() == scene(8).tobytes()
    assert folders.make(force=True).made == 1


def test_the_pair_of_a_deleted_photo_goes_only_on_request(folders, caplog):
    folders.make()
    (folders.photos / "cat/b.png").unlink()
    folders.make()
    assert "cat/b" in folders.pairs() and "cat/b" in caplog.text
    folders.make(force=True)
    assert "cat/b" not in folders.pairs()


@pytest.mark.parametrize(
    "name", ["a .png", "a\\..\\..\\x.png", "caf\udce9.png", " .a.png", "a.b.png"]
)
def test_odd_names_give_pairs_that_load(folders, name):
    folders.add(f"cat/{name}", 3)
    folders.make()
    assert (len(folders.pairs()), folders.make().made) == (4, 0)


def test_inputs_inside_the_output_are_never_written_over(folders):
    folders.out = folders.masks.parent
    with pytest.raises(vicd.InputError, match="would write over"):
        folders.make(force=True)


def test_the_limit_is_per_class(folders):
    folders.make(limit=1)
    assert set(folders.pairs()) == {"cat/a", "dog/a"}


def test_train_and_val_folders_are_not_classes(tmp_path):
    folders = Folders(tmp_path)
    for seed in range(8):
        folders.add(f"{'val' if seed else 'train'}/cat/{seed}.png", seed)
    folders.make()
    assert {folders.pairs()[f"cat/{seed}"].split for seed in range(1, 8)} == {"test"}
    assert "cat/0" in folders.pairs()


def test_names_stay_text_in_a_spreadsheet(folders):
    folders.add("=1+1/@a, b.png", 3)
    folders.make()
    with (folders.out / "pairs.csv").open() as file:
        assert not any(cell.startswith(("=", "@")) for row in csv.reader(file) for cell in row)
    assert folders.pairs()["=1+1/@a, b"].given_source == "=1+1/@a, b.png"


MASK = Image.fromarray(HOLE).convert("L")


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("binary.png", MASK.convert("1")),
        ("labels.png", MASK.point(lambda value: value and 3)),
        ("labels-16-bit.png", Image.fromarray(HOLE.astype(np.uint16))),
        ("compressed.jpg", MASK),
        ("double-size.png", MASK.resize((160, 120), Image.Resampling.NEAREST)),
        ("cut-out.png", Image.merge("RGBA", [*scene(0).split(), MASK])),
    ],
)
def test_forms_of_a_mask(tmp_path, name, image):
    image.save(tmp_path / name)
    assert (read_mask(tmp_path / name, (80, 60)) == HOLE).all()


def test_a_class_called_train_or_test_is_no_split(folders):
    folders.add("train/a.png", 7)
    folders.make()
    assert folders.pairs().keys() == {"cat/a", "cat/b", "dog/a", "train/a"}


@pytest.mark.parametrize(
    "mask", [HOLE, Image.fromarray(HOLE), 0.1 + 0.8 * torch.tensor(HOLE)[None], HOLE * 3]
)
def test_the_users_own_segmenter_and_inpainter(folders, mask):
    def blue(photo, hole):
        assert (np.asarray(hole) == 255 * HOLE).all()
        return Image.new("RGB", (512, 512), "blue")

    vicd.make_pairs(folders.photos, folders.out, segmenter=lambda photo: mask, inpainter=blue)
    signal, baseline = map(np.asarray, folders.pairs()["cat/a"].images())
    assert (baseline == np.where(HOLE[..., None], (0, 0, 255), signal)).all()


def test_a_functions_pairs_are_reused_only_if_it_names_its_recipe(folders):
    def fill(photo, hole):
        return photo.rotate(180)

    assert [folders.make(inpainter=fill).made for _ in range(2)] == [3, 3]
    fill.recipe = "turned"
    assert [folders.make(inpainter=fill).made for _ in range(2)] == [3, 0]
    assert folders.make().made == 3


def test_a_function_that_gives_no_mask_is_refused(folders):
    with pytest.raises(vicd.InputError, match="must return one mask"):
        vicd.make_pairs(folders.photos, folders.out, segmenter=lambda photo: {"mask": HOLE})
