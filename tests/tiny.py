"""Small models and pairs that the tests share."""

from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from timm.models.vision_transformer import VisionTransformer
from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessor

import vicd

VIT_TI = "timm/vit_tiny_patch16_224.augreg_in21k_ft_in1k"
IMAGENETTE = Path(__file__).parents[2] / "shared" / "imagenette"
needs_imagenette = pytest.mark.skipif(not IMAGENETTE.exists(), reason="../shared is not here")

SIDE = 16
LABELS = ["nothing", "red thing", "green thing"]
PLANTED = {"input->a0", "a0.h1->m1", "m1->logits"}


def randomised(module, seed=0):
    """Fresh modules have zero biases and unit norms, which would hide conversion bugs."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for name, parameter in module.named_parameters():
            noise = torch.randn(parameter.shape, generator=generator)
            if parameter.ndim <= 1:
                parameter.copy_(0.2 * noise + (not name.endswith("bias")))
            else:
                parameter.copy_(noise / parameter[0].numel() ** 0.5)
    return module.eval()


def timm_vit(seed=0, **options):
    shape = {"img_size": SIDE, "patch_size": 4, "embed_dim": 24, "depth": 3, "num_heads": 3}
    return randomised(VisionTransformer(**shape | {"num_classes": 5} | options), seed)


def transformers_vit(seed=0, **options):
    shape = {
        "image_size": SIDE,
        "patch_size": 4,
        "hidden_size": 24,
        "intermediate_size": 40,
        "num_hidden_layers": 3,
        "num_attention_heads": 2,
        "num_labels": 5,
    }
    return randomised(ViTForImageClassification(ViTConfig(**shape | options)), seed)


def save(module, folder):
    module.save_pretrained(folder)
    ViTImageProcessor(size={"height": SIDE, "width": SIDE}).save_pretrained(folder)
    return folder


def random_pixels(count, seed, side=SIDE):
    return torch.randn(2, count, 3, side, side, generator=torch.Generator().manual_seed(seed))


def usable_pairs(module, count, seed=0):
    """Random images that the module gives one class, each with a baseline that it does not."""
    images = random_pixels(40 * count, seed)[0]
    with torch.no_grad():
        said = module(images).argmax(dim=1)
    target = int(said.mode().values)
    return images[said == target][:count], images[said != target][:count], target


@torch.no_grad()
def planted_vit():
    """Sees red through exactly the edges in PLANTED, and green through a1.h0 alone."""
    module = transformers_vit(num_hidden_layers=2, num_labels=3, id2label=dict(enumerate(LABELS)))
    for name, parameter in module.named_parameters():
        parameter.fill_("layernorm" in name and name.endswith("weight"))
    # Each feature has mean zero, and a large constant one keeps the norms nearly linear.
    features = (torch.eye(24)[0:14:2] - torch.eye(24)[1:14:2]) / 2**0.5
    constant, red, green, seen_red, seen_green, said_red, unread = features
    undo_norm = 100 / 24**0.5
    embeddings, (first, second) = module.vit.embeddings, module.vit.layers
    embeddings.position_embeddings += 100 * constant
    embeddings.patch_embeddings.projection.weight[:, 0] += red[:, None, None] / 16
    embeddings.patch_embeddings.projection.weight[:, 1] += green[:, None, None] / 16

    for block, head, source, sink in ((first, 1, red, seen_red), (second, 0, green, seen_green)):
        block.attention.v_proj.weight[12 * head] = undo_norm * source
        block.attention.o_proj.weight[:, 12 * head] = sink
    for block, source, sink in ((second, seen_red, said_red), (first, red, unread)):
        block.mlp.fc1.weight[0] = 10 * undo_norm * source
        block.mlp.fc2.weight[:, 0] = sink / 10
    module.classifier.weight[1:] = 10 * undo_norm * torch.stack([said_red, seen_green])
    module.classifier.bias[0] = 1
    return module


def random_defence(model, seed=0):
    vit, rng = model.vit, np.random.default_rng(seed)
    full = vit.graph.full()
    directions = rng.normal(size=(len(full), vit.tokens, vit.width)).astype(np.float32)
    directions[:, 1] = 0
    weights = (full * rng.uniform(-1, 2, full.shape).clip(0)).astype(np.float32)
    return vicd.Defence(model.card, vit.input_shape, "defend", (0,), directions, weights, 0.8)


def coloured(channel, seed):
    """A dark photo, bright in one channel if one is given."""
    pixels = np.random.default_rng(seed).integers(0, 60, (SIDE, SIDE, 3), dtype=np.uint8)
    if channel is not None:
        pixels[..., channel] += 190
    return Image.fromarray(pixels)


def write_pair(root, name, signal, baseline):
    for side, image in (("signal", signal), ("baseline", baseline)):
        path = root / side / f"{name}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path)
