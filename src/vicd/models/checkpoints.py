"""From a hub name or a folder to a library's module, with no weight missing and no code run."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

import torch
from torch import nn

from vicd.core.errors import InputError, first_few, first_line
from vicd.models.library import with_scheme
from vicd.models.refusals import unknown_design

TRANSFORMERS_FAMILIES = {
    "vit": ("ViTModel", "ViTForImageClassification"),
    "deit": ("DeiTModel", "DeiTForImageClassificationWithTeacher", "DeiTForImageClassification"),
    "beit": ("BeitModel", "BeitForImageClassification"),
    "dinov2": ("Dinov2Model", "Dinov2ForImageClassification"),
    "dinov2_with_registers": (
        "Dinov2WithRegistersModel",
        "Dinov2WithRegistersForImageClassification",
    ),
    "dinov3_vit": ("DINOv3ViTModel",),
    "clip": ("CLIPModel", "CLIPForImageClassification"),
    "clip_vision_model": ("CLIPVisionModel", "CLIPVisionModelWithProjection"),
    "siglip": ("SiglipModel", "SiglipForImageClassification"),
    "siglip_vision_model": ("SiglipVisionModel",),
}
"""By `model_type`, the classes that fit. The first has no classifier."""
_OPTIONAL_POOLER = ("ViTModel", "DeiTModel", "BeitModel")


def read_checkpoint(name: str) -> nn.Module:
    if Path(name).is_file():
        raise InputError(
            f"{name} is a file, and --model takes the folder that holds a model's config and "
            "weights. Bare weights, such as torchvision's, go into their module in Python: "
            "vicd.load_model(module, preprocess=..., labels=...)."
        )
    # A repository may serve several libraries. open_clip's copy is then the original.
    if has_file(name, "open_clip_config.json"):
        import open_clip

        with guarded(name):
            return open_clip.create_model(with_scheme(name), require_pretrained=True)
    config = _read_config(name)
    if "architecture" in config and "model_type" not in config:
        import timm

        with guarded(name, uses_transformers=False):
            return timm.create_model(with_scheme(name), pretrained=True)
    with guarded(name):
        return _from_transformers(name, config)


def has_file(name: str, file: str) -> bool:
    return _find(name, file) is not None


@contextmanager
def guarded(subject: str, uses_transformers: bool = True) -> Iterator[None]:
    """Any failure to load becomes one message. transformers neither prints nor asks."""
    try:
        with _transformers_silenced() if uses_transformers else nullcontext():
            yield
    except InputError:
        raise
    except Exception as error:  # Each library and file format has error types of its own.
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"Cannot load {subject}: {reason}") from error


@contextmanager
def _transformers_silenced() -> Iterator[None]:
    from transformers import dynamic_module_utils as remote_code
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()  # What its load reports warn of is an error here.
    logging.disable_progress_bar()
    # open_clip gives no way to decline a repository's code. With no time to ask, it is refused.
    patience, remote_code.TIME_OUT_REMOTE_CODE = remote_code.TIME_OUT_REMOTE_CODE, 0
    try:
        yield
    finally:
        remote_code.TIME_OUT_REMOTE_CODE = patience
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def _find(name: str, file: str) -> Path | None:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    if Path(name).is_dir():
        return path if (path := Path(name) / file).is_file() else None
    with suppress(Exception):  # Absent, private, misspelt or out of reach.
        # Without a network, asking for a file that is known to be absent would retry for long.
        if (known := try_to_load_from_cache(name, file)) is not None:
            return Path(known) if isinstance(known, str) else None
        return Path(hf_hub_download(name, file))
    return None


def _read_config(name: str) -> dict[str, Any]:
    if (path := _find(name, "config.json")) is None and not Path(name).is_dir():
        raise InputError(
            f"The model {name!r} is not a folder, and cannot be fetched from the Hugging Face "
            "hub. Check the name and the connection. --model takes a folder, or a name such "
            "as google/vit-base-patch16-224."
        )
    try:
        return dict(json.loads((path or Path(name) / "config.json").read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"Cannot read the config.json of {name} ({first_line(error)}). --model takes a folder "
            "that transformers' save_pretrained, or timm's or open_clip's save_for_hf, wrote."
        ) from error


def _from_transformers(name: str, config: Mapping[str, Any]) -> nn.Module:
    import transformers

    if (kind := config.get("model_type")) not in TRANSFORMERS_FAMILIES:
        with torch.device("meta"):
            own = transformers.AutoConfig.from_pretrained(name, trust_remote_code=False)
            outline = transformers.AutoModel.from_config(own, trust_remote_code=False)
        raise unknown_design(outline, f"it is a {kind!r} model")
    family, saved_as = (
        TRANSFORMERS_FAMILIES[kind],
        next(iter(config.get("architectures") or ()), ""),
    )
    if saved_as not in family:  # A subclass of the user's, or a head for pre-training.
        saved_as = family[-1] if "Classif" in saved_as else family[0]
    module, report = _weights_in(saved_as, name)
    # A head in the file outranks the config, or a probe would silently take its place.
    if any("classifier" in key for key in report["unexpected_keys"]):
        module, report = _weights_in(family[-1], name)
    if missing := sorted(report["missing_keys"]):
        raise InputError(f"{name} has no weights for {first_few(missing)}. Save the whole model.")
    if unread := sorted(key for key in report["unexpected_keys"] if "classifier" in key):
        raise InputError(f"{name} has a head of an unknown design ({first_few(unread)}).")
    return module


def _weights_in(class_name: str, name: str) -> tuple[nn.Module, Mapping[str, Any]]:
    import transformers

    return getattr(transformers, class_name).from_pretrained(
        name,
        dtype=torch.float32,
        attn_implementation="sdpa",  # A config may name a kernel on the hub.
        output_loading_info=True,
        **({"add_pooling_layer": False} if class_name in _OPTIONAL_POOLER else {}),
    )
