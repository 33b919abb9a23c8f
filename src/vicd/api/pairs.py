"""`make_pairs`."""

from pathlib import Path

from vicd.api.running import runs_a_model, writes
from vicd.core.errors import InputError
from vicd.core.files import PathLike
from vicd.data.making import PairsSummary, make_pair_folder
from vicd.data.masks import Segmenter
from vicd.data.own_functions import InpaintFunction, OwnInpainter, OwnSegmenter, SegmentFunction
from vicd.engine.hardware import Hardware
from vicd.engine.memory import photos_per_batch
from vicd.models.segmenter import DinoSegmenter


@writes(folder=True)
@runs_a_model
def make_pairs(
    photos: PathLike,
    out: PathLike,
    *,
    limit: int | None = None,
    masks: PathLike | None = None,
    segmenter: SegmentFunction | None = None,
    inpainter: InpaintFunction | None = None,
    force: bool = False,
    device: str = "auto",
    precision: str = "auto",
    memory: str | int | None = None,
) -> PairsSummary:
    """Pair each photo with a copy from which the object is painted out.

    Args:
        photos: A folder with one subfolder per class, or a flat folder of one class.
        out: The pair folder. A rerun redoes only the pairs whose photo or mask has changed.
        limit: The most photos to take from each class.
        masks: A folder of masks laid out like `photos`, to use instead of the segmenter.
        segmenter: Or a function from a photo to its object's mask.
        inpainter: A function from a photo and its mask to the photo without the object.
        force: Replace files that vicd did not write, and remove pairs whose photos are gone.
    """
    hardware = Hardware.choose(device, precision, memory)
    finder: Segmenter | Path
    if masks is None:
        finder = (
            OwnSegmenter(segmenter) if segmenter else DinoSegmenter(hardware.device, hardware.dtype)
        )
    elif segmenter is None:
        finder = Path(masks)
    else:
        raise InputError("masks and segmenter each find the object. Give only one.")
    return make_pair_folder(
        Path(photos),
        Path(out),
        finder,
        OwnInpainter(inpainter) if inpainter else None,
        limit=limit,
        force=force,
        batch_size=photos_per_batch(hardware),
    )
