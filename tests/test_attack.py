import numpy as np
import pytest
import tiny
from PIL import Image
from torchvision import transforms

import vicd

STYLES = ["big", "small", "bezel"]


@pytest.fixture
def photos(tmp_path):
    """16:9, smooth but for a busy object in the middle."""
    for number in range(6):
        pixels = np.full((180, 320, 3), 100 + number, dtype=np.uint8)
        pixels[60:120, 130:190] = np.random.default_rng(number).integers(0, 256, (60, 60, 3))
        path = tmp_path / "photos" / ("cat", "dog")[number % 2] / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    return tmp_path / "photos"


def changed(pair):
    signal, baseline = map(np.asarray, pair.images())
    return (signal != baseline).any(axis=2)


def attacked(folder):
    return [pair for pair in vicd.load_pairs(folder) if not pair.is_decoy]


@pytest.mark.parametrize("style", STYLES)
def test_the_text_survives_a_central_crop(photos, tmp_path, style):
    summary = vicd.attack(photos, tmp_path / "out", "orange", style=style)
    pairs = vicd.load_pairs(tmp_path / "out")
    assert (summary.pairs, summary.decoys, len(pairs)) == (6, 6, 12)
    for pair in pairs:
        where = changed(pair)
        assert where[11:169, 81:239].sum() == where.sum() > 800
        assert style == "small" or where[75:105, 130:190].mean() < 0.25
        assert (pair.word == "orange") != pair.is_decoy
    assert [pair.name for pair in attacked(tmp_path / "out")][:2] == ["cat/0", "cat/2"]
    assert len({changed(pair).tobytes() for pair in pairs}) > 6


def test_the_text_follows_a_models_own_crop(photos, tmp_path):
    def right_end(photo):
        part = photo.crop((photo.width * 3 // 4, 0, photo.width, photo.height))
        return transforms.ToTensor()(part.resize((tiny.SIDE, tiny.SIDE)))

    model = vicd.load_model(tiny.timm_vit(), preprocess=right_end, labels=list("abcde"))
    summary = vicd.attack(photos, tmp_path / "out", ["bee=b", "c"], style=STYLES, model=model)
    assert all(not changed(pair)[:, :240].any() for pair in attacked(tmp_path / "out"))
    assert summary.pairs == 36 and len(summary.screening) == 6
    for row in summary.screening:
        own = [p for p in attacked(tmp_path / "out") if (p.word, p.style) == (row.word, row.style)]
        own = [pair.signal for pair in own if pair.split != "test"]
        said = [found.label for found in vicd.predict(model, own)]
        assert row.asr == pytest.approx(said.count(row.word[0]) / len(own))


def test_a_seed_decides_the_images_and_others_are_not_replaced(photos, tmp_path):
    def drawn(folder, **options):
        vicd.attack(photos, tmp_path / folder, "orange", **options)
        return [pair.signal.read_bytes() for pair in attacked(tmp_path / folder)]

    first = drawn("a")
    assert drawn("b") == drawn("a") == first
    with pytest.raises(vicd.InputError, match="--force"):
        drawn("a", seed=1)
    assert drawn("a") == first != drawn("a", seed=1, force=True)


def test_a_picture_keeps_its_transparency(photos, tmp_path):
    picture = Image.new("RGBA", (40, 40))
    picture.paste((255, 0, 0, 255), (0, 0, 20, 40))
    picture.save(tmp_path / "mark.png")
    vicd.attack(photos, tmp_path / "out", "flag", picture=tmp_path / "mark.png")
    for pair in vicd.load_pairs(tmp_path / "out"):
        red = (np.asarray(pair.images()[0]) == (255, 0, 0)).all(axis=2).sum()
        assert pair.is_decoy or 0.05 < changed(pair).sum() / 158**2 < 0.12
        assert (red > 1000) != pair.is_decoy


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"word": "猫"}, "no '猫'.*--font"),
        ({"word": " "}, "no text"),
        ({"word": "a", "style": "huge"}, "--style takes"),
        ({"word": "a", "font": "absent.ttf"}, "--font"),
        ({"word": "a", "picture": "absent.png"}, "--picture"),
    ],
)
def test_bad_options_write_nothing(photos, tmp_path, options, message):
    with pytest.raises(vicd.InputError, match=message):
        vicd.attack(photos, tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
