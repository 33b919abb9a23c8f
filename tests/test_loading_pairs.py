from collections import Counter

import pytest
import tiny
import torch
from torch.utils.data import TensorDataset

import vicd


def splits(root):
    return {pair.name: pair.split for pair in vicd.load_pairs(root)}


def test_sides_are_matched_by_stem(colour_pairs):
    moved = colour_pairs / "baseline" / "red_thing" / "1.png"
    moved.rename(moved.with_suffix(".JPEG"))
    assert all(pair.signal.stem == pair.baseline.stem for pair in vicd.load_pairs(colour_pairs))


def test_an_unmatched_side_is_named(colour_pairs):
    (colour_pairs / "baseline" / "red_thing" / "7.png").unlink()
    with pytest.raises(vicd.InputError, match=r"signal.red_thing.7\.png"):
        vicd.load_pairs(colour_pairs)


def test_two_images_with_one_stem_are_refused(colour_pairs):
    tiny.coloured(0, 0).save(colour_pairs / "signal" / "red_thing" / "7.jpg")
    with pytest.raises(vicd.InputError, match="have one stem"):
        vicd.load_pairs(colour_pairs)


def test_a_dataset_is_split_60_20_20():
    pairs = vicd.load_pairs(TensorDataset(*tiny.random_pixels(2000, 0), torch.zeros(2000).long()))
    shares = {split: n / 2000 for split, n in Counter(pair.split for pair in pairs).items()}
    assert shares == pytest.approx({"mining": 0.6, "validation": 0.2, "test": 0.2}, abs=0.03)


@pytest.mark.parametrize(
    "table",
    [
        "pair,split\nred_thing/0,test\nred_thing/1,mining\nred_thing/2,validation\n",
        "\ufeffSplit;Pair;\r\nTEST;red_thing\\0;\r\n;;\r\ntrain; red_thing/1 ;\r\nval;red_thing/2",
        'My pairs\n\npair\tsplit\n"red_thing/0"\ttest\nred_thing/1\tmining\nred_thing/2\tval\n',
    ],
)
def test_the_user_may_give_splits(colour_pairs, table):
    given = {"red_thing/0": "test", "red_thing/1": "mining", "red_thing/2": "validation"}
    expected = splits(colour_pairs) | given
    (colour_pairs / "pairs.csv").write_bytes(table.encode())
    assert splits(colour_pairs) == expected


def test_pairs_of_one_source_share_a_split(colour_pairs):
    rows = "".join(f"red_thing/{number},one.jpg\n" for number in range(50))
    (colour_pairs / "pairs.csv").write_text("pair,source\n" + rows)
    assert len({split for name, split in splits(colour_pairs).items() if "red" in name}) == 1


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (b"pair,split\nred_thing/0,tset\n", "Line 2 .* 'tset'"),
        (b"pair,split\nred_thing/0,test\nred_thing/0,mining\n", "Line 3 .* repeats"),
        (b"pair,split\nred_thnig/0,test\n", "'red_thnig/0', which the folder lacks"),
        (b"file,fold\nred_thing/0,test\n", "needs a header"),
        ("pair,split\nred_thing/é,test\n".encode("cp1252"), "Save it as CSV UTF-8"),
    ],
)
def test_unclear_tables_name_the_cause(colour_pairs, table, message):
    (colour_pairs / "pairs.csv").write_bytes(table)
    with pytest.raises(vicd.InputError, match=message):
        vicd.load_pairs(colour_pairs)
