"""A pair folder that is being written: which pair belongs to which photo, and what is current."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image

from vicd.core.files import digest
from vicd.data import pair_table
from vicd.data.inpainting import Hole
from vicd.data.layout import Layout
from vicd.data.masks import rejection
from vicd.data.pairs import split_by_hash
from vicd.data.photos import list_photos, read_image
from vicd.data.stamps import Stamp, encoded, read_stamp, write_stamped

type Inpainter = Callable[[Image.Image, Hole], Image.Image]

PARTS = ("masks", "baseline", "signal")  # The first one's stamp says whose a pair is.


@dataclass(frozen=True)
class Job:
    """One photo, and the pair that it is to become."""

    name: str
    photo: Path
    mask: Path | None
    stamp: Stamp


class PairFolder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._rows = pair_table.read_table(root / pair_table.FILE_NAME)
        self._stamps: dict[str, dict[str, Stamp]] = {}
        self._foreign: dict[str, list[Path]] = {}
        for part in PARTS:
            for path in list_photos(root / part):
                name = path.with_suffix("").as_posix()
                if stamp := read_stamp(root / part / path):
                    self._stamps.setdefault(name, {})[part] = stamp
                else:
                    self._foreign.setdefault(name, []).append(root / part / path)

    def path(self, part: str, name: str) -> Path:
        return self.root / part / f"{name}.png"

    def owners(self) -> dict[str, Stamp]:
        return {name: next(iter(parts.values())) for name, parts in self._stamps.items()}

    def assign_names(self, jobs: Sequence[Job], present: Collection[tuple[str, str]]) -> list[Job]:
        """Give each photo a name that no other has, even where file names ignore case.

        `present` holds the origins of all photos in the source folder.
        """
        owners = self.owners()
        earlier = {stamp.origin: name for name, stamp in owners.items()}
        taken = {name.casefold() for name in owners}
        wanted = Counter(job.name.casefold() for job in jobs)

        def choose(job: Job) -> str:
            if job.stamp.origin in earlier:
                return earlier[job.stamp.origin]
            places = (job.stamp.source, "".join(job.stamp.origin))
            names = [job.name, *(f"{job.name}-{digest(place)[:8]}" for place in places)]
            for name in names:
                owner = owners.get(name)
                if owner and owner.photo == job.stamp.photo and owner.origin not in present:
                    del owners[name]  # The photo has moved, and takes its pair along.
                    return name
            usable = names[1:] if wanted[job.name.casefold()] > 1 else names
            name = next(name for name in usable if name.casefold() not in taken)
            taken.add(name.casefold())
            return name

        return [replace(job, name=choose(job)) for job in jobs]

    def foreign_files(self, job: Job) -> list[Path]:
        """Files in this job's way that vicd did not write."""
        return self._foreign.get(job.name, [])

    def outcome(self, job: Job) -> str | None:
        """None while the job has work left; then its rejection, or "" for a finished pair."""
        parts = self._stamps.get(job.name, {})
        current = {part for part, stamp in parts.items() if stamp.recipe == job.stamp.recipe}
        if "masks" in current and (parts["masks"].rejection or len(current) == len(PARTS)):
            return parts["masks"].rejection
        return None

    def write(self, job: Job, photo: Image.Image, mask: Hole, inpaint: Inpainter) -> None:
        stamp = replace(job.stamp, rejection=rejection(mask))
        images = {"masks": Image.fromarray(mask)}
        if not stamp.rejection:
            images |= {"baseline": inpaint(photo, mask), "signal": photo}
        # Old sides go first, so that a kill cannot leave a new side beside an old one.
        self.remove(job.name)
        for part, image in images.items():
            write_stamped(self.path(part, job.name), encoded(image), stamp)
        self._stamps[job.name] = dict.fromkeys(images, stamp)

    def note_move(self, job: Job) -> None:
        """Record where a finished job's photo is now, so that it keeps its pair when it changes."""
        parts, path = self._stamps[job.name], self.path("masks", job.name)
        if parts["masks"].origin != job.stamp.origin:
            parts["masks"] = replace(job.stamp, rejection=parts["masks"].rejection)
            write_stamped(path, encoded(read_image(path)), parts["masks"])

    def remove(self, name: str) -> None:
        ours = [self.path(part, name) for part in self._stamps.pop(name, {})]
        for path in ours + self._foreign.pop(name, []):
            path.unlink()

    def write_table(self) -> None:
        """Add rows for new pairs. Rows that exist may hold the user's edits, and stay."""
        images = {pair_table.pair_key(name) for name in self._foreign}
        new, layout = {}, Layout([Path(stamp.source) for stamp in self.owners().values()])
        for name, parts in sorted(self._stamps.items()):
            if stamp := parts.get("signal"):
                split = layout.place(Path(stamp.source)).split or split_by_hash(stamp.photo)
                row = {"pair": name, "source": stamp.source, "split": split}
                new[pair_table.pair_key(name)] = row
        kept = {key: row for key, row in self._rows.items() if key in new or key in images}
        pair_table.write_table(self.root / pair_table.FILE_NAME, (new | kept).values())
