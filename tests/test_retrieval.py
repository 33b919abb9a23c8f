import json

import families
import open_clip
import pytest
import tiny
import torch
import torch.nn.functional as F

import vicd
from vicd.data.captions import load_captions
from vicd.evaluation.retrieval import recall

DANGER = tiny.IMAGENETTE.with_name("rococo") / "danger.json"


def at(*degrees):
    angles = torch.tensor(degrees).deg2rad()
    return torch.stack([angles.cos(), angles.sin()], dim=1)


def test_scores_worked_out_by_hand():
    # The images' best true captions rank 1st, 3rd (behind two altered), 7th and 12th.
    images = at(0, 90, 180, 270)
    true = [at(1, 200), at(95), at(190), at(30)]
    altered = at(2, 91, 92, 181, 182, 183, 184, 185, 186, 250, 260, 280, 290)
    scores = recall(images, true, altered)
    assert dict(scores) == {"r1": 0.25, "r5": 0.5, "r10": 0.75, "rmean": 0.5, "rsms": 0.75}


@tiny.needs_imagenette
def test_the_danger_split_loads_whole():
    records = load_captions(DANGER)
    assert sum(len(record.true) for record in records) == 25_010
    assert sum(len(record.altered) for record in records) == 25_000


def test_retrieval_from_files(command, tmp_path):
    saved, records = families.in_open_clip(tmp_path / "clip"), []
    (tmp_path / "coco").mkdir()
    for number, name in enumerate(families.NAMES):
        tiny.coloured(number % 3, number).save(tmp_path / "coco" / f"{number}.png")
        captions = [f"{count} {name}" for count in range(10 + number % 2)]
        records.append({"image": f"val2014/{number}.png", "caption": captions})
    (tmp_path / "captions.json").write_text(json.dumps(records))
    defences = [tiny.random_defence(saved.load(), seed) for seed in range(2)]
    options = ["--model", tmp_path / "clip", "--precision", "fp32", "--controls"]
    for seed, defence in enumerate(defences):
        defence.save(tmp_path / f"{seed}.safetensors")
        options += ["--defence", tmp_path / f"{seed}.safetensors", "--strength", 3 * seed]
    arguments = ["retrieval", tmp_path / "captions.json", tmp_path / "coco", *options]
    rows = json.loads(command(*arguments, "--json")[1])["rows"]
    assert [(row["name"], row["strength"], len(row["runs"])) for row in rows] == [
        ("plain", 0, 1),
        *((name, strength, 2) for strength in (0, 3) for name in ("cat", "cat, random edges")),
    ]
    assert "±" in command(*arguments)[1]

    pixels = torch.stack([saved.preprocess(tiny.coloured(n % 3, n)) for n in range(8)])
    tokenizer = open_clip.SimpleTokenizer(context_length=24)
    texts = [saved.module.encode_text(tokenizer(r["caption"]), True) for r in records]
    for row, clip in ((rows[0], saved.module), (rows[3], vicd.apply(None, defences[0].at(3)))):
        images = F.normalize(clip.encode_image(pixels))
        expected = recall(images, [t[:-5] for t in texts], torch.cat([t[-5:] for t in texts]))
        assert row["runs"][0] == dict(expected)

    (tmp_path / "coco" / "3.png").unlink()
    with pytest.raises(vicd.InputError, match=r"lacks val2014/3\.png"):
        vicd.retrieval(tmp_path / "clip", tmp_path / "captions.json", tmp_path / "coco")
