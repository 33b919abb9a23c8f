"""What vicd needs from a model library, and what the converters share."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

from PIL import Image
from torch import Tensor, nn

from vicd.core.errors import InputError
from vicd.core.labels import Labels
from vicd.models.vit import Logits, Pixels, ViT


@dataclass(frozen=True)
class Preprocessing:
    apply: Callable[[Image.Image], Tensor]
    description: Mapping[str, Any]


class Library(Protocol):
    """One module per library implements this. `loading.LIBRARIES` lists them."""

    def reads(self, config: Mapping[str, Any]) -> bool:
        """Whether a checkpoint's config.json is this library's."""

    def load(self, name: str) -> nn.Module:
        """The module of a hub name or folder, with every weight taken from the checkpoint."""

    def owns(self, module: nn.Module) -> bool: ...

    def convert(self, module: Any) -> ViT: ...

    def logits(self, module: Any, pixels: Pixels) -> Logits: ...

    def preprocessing(self, module: Any) -> Preprocessing | None: ...

    def labels(self, module: Any) -> Labels | None: ...


def does_not_fit(module: nn.Module, reason: str) -> InputError:
    return InputError(
        f"vicd cannot use this {type(module).__name__}: {reason}. "
        "It takes plain ViT classifiers from transformers or timm."
    )


def require_only(module: nn.Module, block: nn.Module, known: set[str]) -> None:
    """Refuse a block with a part that the converter would silently leave out."""
    for name, part in block.named_modules():
        if name and name not in known and not isinstance(part, nn.Identity | nn.Dropout):
            raise does_not_fit(module, f"its blocks have a {name} ({type(part).__name__})")


def imagenet_labels(subset: str = "imagenet-1k") -> Labels:
    from timm.data import ImageNetInfo

    info = ImageNetInfo(subset)
    descriptions = info.label_descriptions(detailed=False)
    return Labels(tuple(descriptions), tuple(info.label_names()))
