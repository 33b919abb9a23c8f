import json
from functools import partial

import families
import pytest
import timm
import tiny
import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file, save_file
from timm.layers import Attention
from timm.models.vision_transformer import ParallelScalingBlock, ResPostBlock
from transformers import AutoImageProcessor

import vicd

PHOTO = Image.effect_mandelbrot((90, 60), (-2, -1, 1, 1), 30).convert("RGB")


@pytest.fixture(scope="module")
def vit_ti():
    return vicd.load_model(tiny.VIT_TI)


def test_a_transformers_folder_gives_its_own_logits_from_a_photo(tmp_path):
    module = tiny.transformers_vit()
    model = vicd.load_model(tiny.save(module, tmp_path))
    inputs = AutoImageProcessor.from_pretrained(tmp_path)(PHOTO, return_tensors="pt")
    torch.testing.assert_close(model.vit(model.pixels(PHOTO)[None]), module(**inputs).logits)
    assert model.card.weights == vicd.load_model(module).card.weights


def save_timm(folder):
    shape = {"depth": 2, "embed_dim": 12, "num_classes": 2}
    module = tiny.randomised(timm.create_model("vit_tiny_patch16_224", **shape))
    config = {"label_names": ["cat", "dog"]}
    timm.models._hub.save_for_hf(module, folder, config, shape, safe_serialization=True)
    return module


def test_a_timm_folder_gives_its_own_logits_from_a_photo(tmp_path):
    module = save_timm(tmp_path)
    model = vicd.load_model(tmp_path)
    pixels = timm.data.create_transform(**timm.data.resolve_model_data_config(module))(PHOTO)
    torch.testing.assert_close(model.vit(model.pixels(PHOTO)[None]), module(pixels[None]))
    assert model.labels.index("Dog") == 1


@pytest.mark.parametrize("save", [save_timm, lambda to: tiny.save(tiny.transformers_vit(), to)])
def test_a_missing_head_is_an_error(tmp_path, save):
    save(tmp_path)
    file = tmp_path / "model.safetensors"
    weights = {k: v for k, v in load_file(file).items() if not k.startswith(("head", "classifier"))}
    save_file(weights, file)
    with pytest.raises(vicd.InputError, match=r"(head|classifier)\.(weight|bias)"):
        vicd.load_model(tmp_path)


def test_a_live_module_is_left_alone_and_not_shared():
    module, pixels = tiny.timm_vit().train(), tiny.random_pixels(1, 0)[0]
    model = vicd.load_model(module)
    before = model.vit(pixels)
    assert module.training and all(parameter.requires_grad for parameter in module.parameters())
    module.head.weight.zero_()
    assert torch.equal(model.vit(pixels), before)


def test_stored_circuits_still_know_their_model(vit_ti):
    assert vit_ti.card.weights == "b367b43fe4b4b8c95c95"


def test_the_fingerprint_sees_the_order_of_blocks():
    module = tiny.timm_vit()
    before = vicd.load_model(module).card.weights
    module.blocks[0], module.blocks[1] = module.blocks[1], module.blocks[0]
    assert vicd.load_model(module).card.weights != before


def test_a_conversion_that_differs_from_its_source_is_refused():
    module = tiny.timm_vit()
    module.blocks[1].register_forward_hook(lambda block, inputs, output: 2 * output)
    with pytest.raises(vicd.InputError, match="other logits"):
        vicd.load_model(module)


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda: tiny.timm_vit(block_fn=ResPostBlock), "post-norm"),
        (lambda: tiny.timm_vit(block_fn=ParallelScalingBlock), "parallel"),
        (lambda: tiny.timm_vit(scale_attn_norm=True), r"norm across heads \(attn.norm"),
        (lambda: tiny.timm_vit(global_pool="max"), "pools by 'max'"),
        (lambda: families.eva(scale_attn_inner=True), "norm across heads"),
        (lambda: families.eva(use_post_norm=True), "post-norm"),
        (lambda: tiny.timm_vit(attn_layer=partial(Attention, gated=True)), "attn.gate"),
        (lambda: families.open_clip_module(vision={"scale_attn": True}), r"heads \(ln_attn"),
        (lambda: families.open_clip_module(vision={"scale_heads": True}), "head_scale"),
        (lambda: families.open_clip_module(vision=families.RESNET), "convolutional"),
        (lambda: timm.create_model("resnet18"), "convolutional"),
        (lambda: timm.create_model("naflexvit_base_patch16_gap", depth=1), "vary in length"),
        (lambda: timm.create_model("swin_tiny_patch4_window7_224", depths=[1] * 4), "windowed"),
        (lambda: torchvision.models.resnet18(), "convolutional"),
        (lambda: torch.nn.Linear(2, 2), "another library"),
    ],
)
def test_models_that_do_not_fit_are_refused_with_the_reason(build, reason):
    with pytest.raises(vicd.InputError, match=reason):
        vicd.load_model(build())


def test_folders_that_hold_no_vit(tmp_path):
    with pytest.raises(vicd.InputError, match="is not a folder"):
        vicd.load_model(tmp_path / "absent")
    with pytest.raises(vicd.InputError, match=r"config\.json"):
        vicd.load_model(tmp_path)
    for kind, reason in [("resnet", "convolutional"), ("swin", "windowed"), ("nope", "nope")]:
        (tmp_path / "config.json").write_text(json.dumps({"model_type": kind}))
        with pytest.raises(vicd.InputError, match=reason):
            vicd.load_model(tmp_path)
    with pytest.raises(vicd.InputError, match="is a file"):
        vicd.load_model(tmp_path / "config.json")


@pytest.mark.parametrize(
    "name", ["garbage truck", "Garbage_Truck", "dustcart", "N03417042", "569", 569]
)
def test_ways_to_name_a_class(vit_ti, name):
    assert vit_ti.labels.index(name) == 569


def test_clips_names_for_imagenet_classes_count_too(vit_ti):
    assert vit_ti.labels.index("construction crane") == 517


def test_a_fine_tuned_models_classes_answer_to_imagenets_ids():
    names = ["Dustcart", "crane", "my cat", "n01440764", "4"]
    labels = vicd.load_model(tiny.timm_vit(), labels=names).labels
    assert [labels.candidates(n) for n in ("n03417042", "tench", "n03126707")] == [[0], [3], []]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("crane", "134 .* or 517"),
        ("garbage truk", "Did you mean 'garbage truck'"),
        (1000, "to 999"),
    ],
)
def test_unclear_class_names(vit_ti, name, message):
    with pytest.raises(vicd.InputError, match=message):
        vit_ti.labels.index(name)


def test_a_class_called_by_a_number_goes_before_that_index():
    labels = vicd.load_model(tiny.timm_vit(), labels=["1", "2", "3", "4", "5"]).labels
    assert (labels.index("1"), labels.index(1)) == (0, 1)
