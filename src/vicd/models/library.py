"""What vicd needs from a model library."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from jaxtyping import Float
from PIL import Image
from torch import Tensor, nn

from vicd.core.labels import Labels
from vicd.models.vit import Pixels, ViT


@dataclass(frozen=True)
class Preprocessing:
    apply: Callable[[Image.Image], Tensor]
    description: Mapping[str, Any]


@dataclass(frozen=True)
class TextTower:
    module: nn.Module
    """The whole source model, with its `logit_scale` and perhaps a `logit_bias`."""
    load_tokenizer: Callable[[], Any]
    embed: Callable[[Any, Sequence[str]], Float[Tensor, "text feature"]]
    """From a tokenizer and texts, on whichever device the module is."""
    with_image_tower: Callable[[nn.Module], nn.Module]
    """A module like `module`, which gets its image features from the given one."""
    layers_outside_tower: int
    """How many of the readout's last pooling layers the library applies after its image tower."""


class Library(Protocol):
    """One module per library implements this. `loading.LIBRARIES` lists them."""

    PACKAGE: str

    def check(self, module: Any) -> None:
        """Refuse a model that does not fit. The functions below get only those that do."""

    def input_shape(self, module: Any) -> Sequence[int]:
        """The one that it was built for. Its preprocessing may give another."""

    def convert(self, module: Any, blank: Pixels) -> ViT:
        """For images of the shape of `blank`, which is all zeros."""

    def output(self, module: Any, pixels: Pixels) -> Tensor:
        """Its own logits, or its features if it has no classifier."""

    def preprocessing(self, module: Any) -> Preprocessing | None: ...

    def labels(self, module: Any) -> Labels | None: ...

    def text_tower(self, module: Any, checkpoint: str | None) -> TextTower | None: ...


def with_scheme(name: str) -> str:
    """As timm and open_clip name a checkpoint."""
    return f"{'local-dir' if Path(name).is_dir() else 'hf-hub'}:{name}"
