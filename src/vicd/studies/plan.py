"""From a study to its jobs. Bad settings are refused here, before any job runs."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations, product
from pathlib import Path
from typing import Any

from vicd.analysis.groups import grouped
from vicd.api.attack import checked_styles, text_and_class
from vicd.api.discover import search_settings
from vicd.core.errors import InputError
from vicd.core.label_file import PLACEHOLDER
from vicd.core.settings import SIZES
from vicd.core.steering_results import SteeringSettings
from vicd.core.tables import read_rows
from vicd.evaluation.selection import match_classes
from vicd.models.model import Model
from vicd.studies.inputs import Checkpoint, Data, Files, model_hash
from vicd.studies.job import Job, Machine
from vicd.studies.spec import MAX_JOBS, Searches, Study

_WIDE = 768
"""From this width on, a job has two threads: memory runs out before cores do."""


class Plan:
    def __init__(self, study: Study, folder: Path, machine: Machine) -> None:
        self._study, self._folder, self._machine = study, folder, machine
        self._files: Callable[[Path | None], Any] = cache(lambda path: path and Files.at(path))
        self._opened = cache(self._open)
        self._jobs: dict[str, Job] = {}
        self.models: dict[Checkpoint, Model] = {}
        tables = [_with_defaults(study, table) for table in study.circuits]
        if study.attack and not tables:
            for name in _with_defaults(study, Searches())["model"]:
                self._attacks(name)
        for table in tables:
            self._add_searches(table)
        self._add_what_follows([job for job in self.jobs if job.kind == "discover"])

    @property
    def jobs(self) -> list[Job]:
        return list(self._jobs.values())

    def _add(self, job: Job) -> Job:
        _require_few(len(self._jobs))
        return self._jobs.setdefault(job.name, job)

    def _open(self, name: str) -> Job:
        """A job that has only this model, for others to start from."""
        study, local = self._study, self._folder / Path(name).expanduser()
        is_file = study.prompts and not re.search(PLACEHOLDER, study.prompts)
        prompts = self._folder / str(study.prompts) if is_file else study.prompts
        source = str(local.resolve()) if local.exists() else name
        checkpoint = Checkpoint(name, source, study.labels, prompts)
        model = checkpoint.open(self._machine.device)
        checkpoint = replace(checkpoint, content=model_hash(model))
        self.models[checkpoint] = model
        machine = replace(self._machine, threads=study.threads or 1 + (model.vit.width >= _WIDE))
        pairs, baselines, held_out = map(
            self._files, (study.pairs, study.baselines, study.held_out)
        )
        data = Data(pairs, baselines, held_out, study.test_photos) if pairs else None
        return Job("", checkpoint, machine, data, {}, settings={"model": name})

    def _attacks(self, name: str) -> list[Job]:
        attack, blank, jobs = self._study.attack, self._opened(name), []
        assert attack is not None
        labels = self.models[blank.checkpoint].with_classes().labels
        options = {key: self._files(getattr(attack, key)) for key in ("photos", "picture", "font")}
        for words, styles in product(attack.word, map(checked_styles, attack.style)):
            aims = dict.fromkeys(labels.index(text_and_class(word)[1], "word") for word in words)
            job = replace(
                blank,
                kind="attack",
                options=options | {"word": words, "style": styles, "limit": attack.limit},
                targets=tuple(map(labels.distinct_name, aims)),
                settings=blank.settings | {"word": " + ".join(words), "style": " + ".join(styles)},
            )
            jobs.append(self._add(job))
        return jobs

    def _subjects(self, name: str, given: Sequence[Sequence[str | int]], two: bool) -> list[Job]:
        """For each target or each attack, a search that still lacks its settings."""
        if self._study.attack:
            if given or two:
                raise InputError("An attack's words are its targets. Leave out target and binary.")
            few = {"test_photos": self._study.test_photos}
            return [replace(job, options=few, needs=(job,)) for job in self._attacks(name)]
        blank = self._opened(name)
        assert blank.data is not None
        pairs, labels = blank.data.load(), self.models[blank.checkpoint].labels
        given = given or [
            [own] for own in dict.fromkeys(p.subject for p in pairs if not p.is_decoy)
        ]
        if labels:
            indices = [[labels.index(target, "target") for target in own] for own in given]
            match_classes(pairs, labels, sorted({index for own in indices for index in own}))
            given = [list(map(labels.distinct_name, own)) for own in indices]
        targets = [tuple(dict.fromkeys(map(str, own))) for own in given]
        _require_few(math.comb(len(targets), 2) * two)
        targets = [a + b for a, b in combinations(targets, 2)] if two else targets
        return [replace(blank, targets=own) for own in targets]

    def _add_searches(self, table: dict[str, Any]) -> None:
        names, given, seeds = (table.pop(key, ()) for key in ("model", "target", "seeds"))
        seeds, disjoint, two = seeds or (0,), table.pop("disjoint", 0), table.pop("binary", False)
        checked = cache(lambda **options: dict(search_settings(**options)[0]))
        for name in names:
            subjects = self._subjects(name, given, two)
            _require_few(len(subjects) * len(seeds) * math.prod(map(len, table.values())))
            # Seeds go last, so that a study that is cut short has covered every target.
            for (draw, seed), values in product(enumerate(seeds), list(_combinations(table))):
                for subject in subjects:
                    own = dict(values)
                    if isinstance(file := own.get("threshold"), Path):
                        own["threshold"] = self._listed_threshold(file, subject)
                    found = checked(**own) | {"seed": seed}
                    dealt = {"draw": (draw, len(seeds))} if disjoint else {}
                    job = replace(
                        subject,
                        kind="discover",
                        options={**subject.options, "search": found, **dealt},
                        settings=subject.settings | found | {"disjoint": bool(disjoint)},
                    )
                    self._add(job)

    def _listed_threshold(self, file: Path, job: Job) -> float:
        labels, name = self.models[job.checkpoint].labels, job.checkpoint.name
        for where, row in _threshold_rows(self._files(file)):
            found = map(labels.distinct_name, labels.candidates(row["target"]))
            if (row.get("model") or name) == name and job.targets[0] in (row["target"], *found):
                try:
                    return float(row.get("threshold", ""))
                except ValueError:
                    raise InputError(f"{where} needs a threshold such as 0.05.") from None
        raise InputError(f"{file} has no threshold for {job.targets[0]!r} in {name}.")

    def _add_what_follows(self, searches: Sequence[Job]) -> None:
        def following(kind: str, runs: Sequence[Job], *targets: str) -> None:
            few = {"test_photos": self._study.test_photos}
            settings = runs[0].settings | {"seed": ""}
            job = replace(runs[0], kind=kind, options=few, targets=targets, settings=settings)
            self._add(replace(job, needs=tuple(runs)))

        for group in grouped(searches):
            for couples in group.class_pairs(self._study.unions) if self._study.unions else ():
                runs = [run for couple in couples for run in couple]
                following("unions", runs, *runs[0].targets, *runs[1].targets)
            for targets, runs in group.runs.items():
                if self._study.consensus and len(runs) > 1:
                    following("consensus", runs, *targets)
            if self._study.steer:
                self._add_steering(group.members)

    def _add_steering(self, searches: Sequence[Job]) -> None:
        steer, retrieval = self._study.steer, self._study.retrieval
        assert steer is not None
        table = steer.model_dump(exclude_unset=True, exclude={"test_on"})
        attacks = [job for job in self.jobs if job.kind == "attack"]
        for values in _combinations(table):
            steering, defences = dict(SteeringSettings.from_options(**values)), []
            for search in searches:
                options = {"steering": steering | {"seed": search.settings["seed"]}}
                options |= {key: v for key, v in search.options.items() if key != "search"}
                defence = self._add(replace(search, kind="steer", options=options, needs=(search,)))
                defences.append(defence)
                test = replace(defence, kind="test", needs=(defence,))
                for folder in steer.test_on:
                    self._add(replace(test, options={"folder": self._files(folder)}))
                for attack in attacks:
                    same = (attack.checkpoint, attack.targets) == (test.checkpoint, test.targets)
                    if same and attack not in search.needs:
                        few = {"test_photos": self._study.test_photos}
                        self._add(replace(test, options=few, needs=(defence, attack)))
            if retrieval:
                files = {
                    key: self._files(getattr(retrieval, key)) for key in ("captions", "images")
                }
                job = replace(defences[0], kind="retrieval", options=dict(retrieval) | files)
                self._add(replace(job, targets=(), needs=tuple(defences)))


def _with_defaults(study: Study, table: Searches) -> dict[str, Any]:
    own, shared = (
        {key: getattr(s, key) for key in Searches.model_fields if key in s.model_fields_set}
        for s in (table, study)
    )
    if own.keys() & SIZES:
        shared = {key: value for key, value in shared.items() if key not in SIZES}
    if "model" not in shared | own:
        raise InputError('The study names no model. Add model = "a hub name or a folder".')
    return shared | own


def _combinations(table: Mapping[str, Sequence[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(table, values, strict=True)) for values in product(*table.values()))


@cache
def _threshold_rows(file: Files) -> list[tuple[str, dict[str, str]]]:
    columns, wanted = {"target", "threshold"}, "the columns 'target' and 'threshold'"
    rows = read_rows(file.path, {*columns, "model"}, columns.issubset, wanted)
    return [(where, {"target": ""} | row) for where, row in rows]


def _require_few(jobs: int) -> None:
    if jobs > MAX_JOBS:
        raise InputError(f"This study has over {MAX_JOBS:,} jobs, which is the limit. Split it.")
