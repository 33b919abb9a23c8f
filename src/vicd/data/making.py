"""From a folder of photos to a folder of pairs."""

import logging
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched
from pathlib import Path

import torch
from PIL import Image

from vicd.core.errors import InputError, first_few
from vicd.core.files import digest
from vicd.core.progress import progress_bar
from vicd.core.results import describe_counts
from vicd.data.contact_sheet import write_contact_sheet
from vicd.data.inpainting import Hole, inpaint
from vicd.data.masks import MaskFolder, Segmenter, read_mask, with_margin
from vicd.data.own_functions import OwnInpainter, OwnSegmenter
from vicd.data.pair_folder import Job, PairFolder
from vicd.data.pairs import content_hash
from vicd.data.photos import read_photo, skipping
from vicd.data.sources import SHORT_SIDE, find_sources, first_of_each_class
from vicd.data.stamps import Stamp

_RECIPE_VERSION = "1"  # Raise it when decoding, masks or the fill change: reruns then redo.

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PairsSummary:
    folder: Path
    contact_sheet: Path
    made: int
    unchanged: int
    skipped: dict[str, int]
    """Photos that gave no pair, by reason."""


def make_pair_folder(
    photos: Path,
    out: Path,
    finder: Segmenter | Path,
    inpainter: OwnInpainter | None,
    *,
    limit: int | None,
    force: bool,
    batch_size: int,
) -> PairsSummary:
    """`finder` finds the objects: it is a segmenter, or a folder of masks."""
    sources = find_sources(photos, out, finder if isinstance(finder, Path) else None)
    objects = MaskFolder(finder, sources) if isinstance(finder, Path) else finder
    place = digest(str(photos.resolve()))
    jobs, skipped = [], Counter[str]()
    for name, source in first_of_each_class(photos, sources, limit):
        with skipping(skipped):
            jobs.append(_job(name, photos, source, place, objects, inpainter))

    folder = PairFolder(out)
    present = {(place, source.as_posix()) for source in sources}
    jobs = folder.assign_names(jobs, present)
    if not force and (foreign := [path for job in jobs for path in folder.foreign_files(job)]):
        raise InputError(
            f"vicd did not write {first_few(foreign)}, and would have to replace them. "
            "Choose another --out, or replace them with --force."
        )
    out.mkdir(parents=True, exist_ok=True)
    _tidy_orphans(folder, place, present, jobs, force)

    todo = []
    for job in jobs:
        if folder.outcome(job) is None:
            todo.append(job)
        else:
            folder.note_move(job)
    segmenter = None if isinstance(finder, Path) else finder
    skipped += _make(todo, folder, segmenter, inpainter, batch_size)
    skipped.update(filter(None, map(folder.outcome, jobs)))
    names = [job.name for job in jobs if folder.outcome(job) == ""]
    if not names:
        raise InputError(f"No photo in {photos} gave a pair: {describe_counts(skipped)}.")
    folder.write_table()
    made = sum(folder.outcome(job) == "" for job in todo)
    return PairsSummary(
        out, write_contact_sheet(folder, names), made, len(names) - made, {**skipped}
    )


def _job(
    name: str,
    photos: Path,
    source: Path,
    place: str,
    objects: MaskFolder | Segmenter,
    inpainter: OwnInpainter | None,
) -> Job:
    photo, mask = content_hash(photos / source), None
    if isinstance(objects, MaskFolder):
        outline = content_hash(mask := objects.find(source))
    else:
        outline = objects.recipe
    recipe = digest(_RECIPE_VERSION, photo, outline, *([inpainter.recipe] if inpainter else []))
    stamp = Stamp(place, source.as_posix(), photo, recipe)
    return Job(name, photos / source, mask, stamp)


def _tidy_orphans(
    folder: PairFolder, place: str, present: set[tuple[str, str]], jobs: list[Job], force: bool
) -> None:
    """A pair may be the last copy of a deleted photo, so it goes only on request."""
    wanted = {job.name for job in jobs}
    orphans = [
        name
        for name, stamp in folder.owners().items()
        if stamp.folder == place and stamp.origin not in present and name not in wanted
    ]
    if force:
        for name in orphans:
            folder.remove(name)
    elif orphans:
        log.warning("The photos of %s are gone. --force removes those pairs.", first_few(orphans))


def _make(
    jobs: list[Job],
    folder: PairFolder,
    segmenter: Segmenter | None,
    inpainter: OwnInpainter | None,
    batch_size: int,
) -> Counter[str]:
    """Returns the photos that could not be read, by reason."""
    skipped = Counter[str]()

    def read(job: Job) -> tuple[Job, Image.Image, Hole | None] | None:
        with skipping(skipped):
            photo = read_photo(job.photo, SHORT_SIDE)
            return job, photo, read_mask(job.mask, photo.size) if job.mask else None
        return None

    def finish(job: Job, photo: Image.Image, mask: Hole) -> None:
        as_given = job.mask or isinstance(segmenter, OwnSegmenter)
        folder.write(job, photo, mask if as_given else with_margin(mask), inpainter or inpaint)

    with (
        ThreadPoolExecutor(torch.get_num_threads()) as pool,
        progress_bar("Making pairs", len(jobs)) as bar,
    ):
        for batch in batched(jobs, batch_size, strict=False):
            if loaded := list(filter(None, pool.map(read, batch))):
                readable, photos, masks = zip(*loaded, strict=True)
                each = map if inpainter else pool.map  # The user's code may not bear threads.
                list(each(finish, readable, photos, segmenter(photos) if segmenter else masks))
            bar.update(len(batch))
    return skipped
