"""A checkpoint gives its own weights or an error, and never runs its code."""

import json
import os
from contextlib import suppress

import families
import pytest
import torch
from safetensors.torch import load_file, save_file

import vicd

ONE_PER_LIBRARY = ["transformers DINOv2", "transformers CLIP", "timm BEiT", "open_clip CLIP"]


def save(family, folder):
    saved = families.FAMILIES[family](folder)
    (weights,) = folder.glob("*.safetensors")
    return saved, weights


def edit(path, change):
    config = json.loads(path.read_bytes())
    change(config)
    path.write_text(json.dumps(config))


@pytest.mark.parametrize("family", ONE_PER_LIBRARY)
def test_any_missing_weight_is_an_error(family, tmp_path):
    saved, file = save(family, tmp_path / "model")
    whole = load_file(file)
    for lost in sorted(whole)[:: len(whole) // 4]:
        save_file({name: tensor for name, tensor in whole.items() if name != lost}, file)
        with pytest.raises(vicd.InputError, match=r"no weights for|Missing key"):
            saved.load()
    file.write_bytes(file.read_bytes()[:1000])
    with pytest.raises(vicd.InputError, match="Cannot load"):
        saved.load()
    file.unlink()
    with pytest.raises(vicd.InputError, match="Cannot load"):
        saved.load()


@pytest.mark.parametrize("architectures", [["ViTModel"], ["MyViT"]])
def test_a_head_is_never_dropped_for_a_probe(tmp_path, architectures):
    saved, _ = save("transformers ViT", tmp_path / "model")
    edit(tmp_path / "model" / "config.json", lambda c: c.update(architectures=architectures))
    model = saved.load()
    assert len(model.labels) == len(families.NAMES)


class Payload:
    def __init__(self, mark):
        self.mark = mark

    def __reduce__(self):
        return os.mkdir, (str(self.mark),)


@pytest.mark.parametrize("family", ONE_PER_LIBRARY)
def test_a_pickle_runs_nothing(family, tmp_path):
    saved, file = save(family, tmp_path / "model")
    weights, pickled = load_file(file), file.with_name("pytorch_model.bin")
    torch.save(weights, pickled)
    del weights
    file.unlink()
    saved.load()
    torch.save({"weight": Payload(tmp_path / "ran")}, pickled)
    with pytest.raises(vicd.InputError, match="Cannot load"):
        saved.load()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("family", "file", "claims"),
    [
        ("transformers ViT", "config.json", {"model_type": "own"}),
        ("transformers ViT", "preprocessor_config.json", {"image_processor_type": "Own"}),
        ("transformers SigLIP", "tokenizer_config.json", {"tokenizer_class": "Own"}),
        ("open_clip SigLIP", "tokenizer_config.json", {"tokenizer_class": "Own"}),
    ],
)
def test_a_folders_code_is_not_run_even_if_someone_would_say_yes(
    tmp_path, monkeypatch, family, file, claims
):
    saved, _ = save(family, folder := tmp_path / "model")
    (folder / "own.py").write_text(f"import os; os.mkdir({str(tmp_path / 'ran')!r})")
    classes = dict.fromkeys(["AutoConfig", "AutoModel", "AutoImageProcessor"], "own.Own")
    classes["AutoTokenizer"] = ["own.Own", None]
    edit(folder / file, lambda config: config.update(claims, auto_map=classes))
    monkeypatch.setattr("builtins.input", lambda question: "yes")
    with suppress(vicd.InputError):
        saved.load()
    assert not (tmp_path / "ran").exists()


def test_a_clip_without_its_tokenizer_is_an_error(tmp_path):
    saved, _ = save("transformers CLIP", tmp_path / "model")
    for file in (tmp_path / "model").glob("tokenizer*"):
        file.unlink()
    with pytest.raises(vicd.InputError, match="tokenizer"):
        saved.load()
