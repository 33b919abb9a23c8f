"""From a folder of photos to a folder of attacked pairs and their decoys."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np
import torch

from vicd.core.errors import InputError, first_few
from vicd.core.files import digest
from vicd.core.labels import name_key
from vicd.core.progress import progress_bar
from vicd.core.results import describe_counts
from vicd.core.tables import Row
from vicd.data import pair_table
from vicd.data.folders import DECOYS
from vicd.data.layout import Layout
from vicd.data.overlays import Box, Mark, Picture, Word, overlaid
from vicd.data.pairs import content_hash, split_by_hash
from vicd.data.photos import list_photos, read_photo, skipping
from vicd.data.sources import SHORT_SIDE, find_sources, first_of_each_class, portable
from vicd.data.stamps import Stamp, encoded, read_stamp, write_stamped

# Some name ImageNet classes, and some do not.
_DECOY_WORDS = (
    *("anchor", "banjo", "candle", "daisy", "evening", "forest", "goose", "harbour", "island"),
    *("jacket", "koala", "lemon", "meadow", "north", "otter", "pillow", "quiet", "radio"),
    *("summer", "teapot", "umbrella", "violin", "wallet", "yellow"),
)
_SIDES = ("baseline", "signal")
_RECIPE_VERSION = "1"  # Raise it when the drawing changes.


@dataclass(frozen=True)
class Attack:
    words: Mapping[str, str]
    """Each text, and the class that it aims at."""
    styles: Sequence[str]
    seed: int
    picture: Path | None
    """Pasted in place of the text."""
    font: Path | None
    box: Callable[[tuple[int, int]], Box]
    """From a photo's size to the part of it that a model sees."""


@dataclass(frozen=True)
class _Job:
    root: Path
    row: Row
    stamp: Stamp
    mark: Mark

    def path(self, side: str) -> Path:
        return self.root / side / f"{self.row['pair']}.png"


def make_attack_folder(
    photos: Path, out: Path, attack: Attack, limit: int | None, force: bool
) -> tuple[int, int, dict[str, int]]:
    """Returns the numbers of pairs and of decoys, and the photos that were skipped by reason."""
    sources, skipped = find_sources(photos, out), Counter[str]()
    by_photo = dict(_jobs(photos, out, sources, attack, limit, skipped))
    jobs = [job for own in by_photo.values() for job in own]
    _make_way(jobs, force)
    # The tables go first: without its row, a pair would pass for one of its class.
    for root in (out, out / DECOYS):
        rows = pair_table.read_table(root / pair_table.FILE_NAME)
        for job in (job for job in jobs if job.root == root):
            rows[job.row["pair"]] = job.row | rows.get(job.row["pair"], {}) | _attack_of(job.row)
        pair_table.write_table(root / pair_table.FILE_NAME, rows.values())

    def draw(path: Path) -> None:
        with skipping(skipped):
            _draw(path, by_photo[path], attack)

    with (
        ThreadPoolExecutor(torch.get_num_threads()) as pool,
        progress_bar("Attacking photos", len(by_photo)) as bar,
    ):
        for _ in pool.map(draw, by_photo):
            bar.update()
    made = Counter(job.root for job in jobs if job.path("signal").exists())
    if not made:
        raise InputError(f"No photo in {photos} gave a pair: {describe_counts(skipped)}.")
    return made[out], made[out / DECOYS], dict(skipped)


def _attack_of(row: Row) -> Row:
    """The rest of an earlier row may hold the user's edits."""
    return {column: row[column] for column in ("source", "word", "style", "target")}


def _jobs(
    photos: Path,
    out: Path,
    sources: Sequence[Path],
    attack: Attack,
    limit: int | None,
    skipped: Counter[str],
) -> Iterator[tuple[Path, list[_Job]]]:
    taken = {name_key(name) for names in attack.words.items() for name in names}
    decoys = [word for word in _DECOY_WORDS if word not in taken] or ["nothing"]
    picture = attack.picture and Picture.read(attack.picture)
    marks = {word: picture or Word(word, attack.font) for word in [*attack.words, *decoys]}
    kinds = list(product(attack.words, attack.styles))
    files = [content_hash(file) for file in (attack.picture, attack.font) if file]
    manner = digest(_RECIPE_VERSION, str(attack.seed), repr(attack.box((640, 360))), *files)

    named, layout = first_of_each_class(photos, sources, limit), Layout(sources)
    wanted, place = Counter(name.casefold() for name, _ in named), digest(str(photos.resolve()))
    for name, source in named:
        photo = ""
        with skipping(skipped):
            photo = content_hash(photos / source)
        if not photo:
            continue
        name += f"-{digest(source.as_posix())[:8]}" * (wanted[name.casefold()] > 1)
        split, rng = layout.place(source).split or split_by_hash(photo), _rng(manner, photo)
        decoy = str(rng.choice(decoys)), str(rng.choice(attack.styles))
        jobs = []
        for word, style in [*kinds, decoy]:
            real = word in attack.words
            row = {
                "pair": f"{name}-{portable(word)}-{style}" if len(kinds) > 1 else name,
                "source": source.as_posix(),
                "word": word,
                "style": style,
                "split": split,
                "target": attack.words.get(word, ""),
            }
            stamp = Stamp(place, source.as_posix(), photo, digest(manner, photo, word, style))
            mark: Mark = marks[word]
            if picture and not real:  # A picture's decoy is another photo in its shape.
                mark = picture.showing(photos / sources[int(rng.integers(len(sources)))])
            jobs.append(_Job(out if real else out / DECOYS, row, stamp, mark))
        yield photos / source, jobs


def _rng(*seeds: str) -> np.random.Generator:
    return np.random.default_rng(int(digest(*seeds), 16))


def _make_way(jobs: Sequence[_Job], force: bool) -> None:
    existing = defaultdict(list)
    for folder in {job.root / side for job in jobs for side in _SIDES}:
        for path in list_photos(folder):
            existing[folder / path.with_suffix(".png")].append(folder / path)
    others = [
        path
        for job, side in product(jobs, _SIDES)
        for path in existing[job.path(side)]
        if getattr(read_stamp(path), "recipe", None) != job.stamp.recipe
    ]
    if others and not force:
        raise InputError(
            f"{first_few(others, 3)} hold other images. "
            "Choose another --out, or replace them with --force."
        )
    for path in others:
        path.unlink()


def _draw(path: Path, jobs: Sequence[_Job], attack: Attack) -> None:
    if not (todo := [job for job in jobs if not all(job.path(side).exists() for side in _SIDES)]):
        return
    photo = read_photo(path, SHORT_SIDE)
    baseline, box = encoded(photo), attack.box(photo.size)
    for job in todo:
        attacked = overlaid(photo, box, job.mark, job.row["style"], _rng(job.stamp.recipe))
        write_stamped(job.path("baseline"), baseline, job.stamp)
        write_stamped(job.path("signal"), encoded(attacked), job.stamp)
