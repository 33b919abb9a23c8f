"""From a study to its jobs. Bad settings are refused here, before any job runs."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations, product
from pathlib import Path
from typing import Any

from vicd.api.attack import checked_styles, text_and_class
from vicd.api.discover import search_settings
from vicd.core.errors import InputError
from vicd.core.label_file import PLACEHOLDER
from vicd.core.settings import SIZES
from vicd.evaluation.selection import match_classes
from vicd.models.model import Model
from vicd.studies.follow_ups import follow_ups
from vicd.studies.inputs import Checkpoint, Data, FileReader, Files, model_hash
from vicd.studies.job import Job, Machine
from vicd.studies.spec import MAX_JOBS, Searches, Study, every_combination
from vicd.studies.thresholds import listed_threshold

_FOLDERS = ("pairs", "baselines", "held_out")
_WIDE = 768
"""From this width on, a job has two threads: memory runs out before cores do."""


class Plan:
    def __init__(self, study: Study, folder: Path, machine: Machine) -> None:
        self._study, self._folder, self._machine = study, folder, machine
        self._files: FileReader = cache(lambda path: path and Files.at(path))
        self._opened = cache(self._open)
        self._jobs: dict[str, Job] = {}
        self.models: dict[Checkpoint, Model] = {}
        tables = [_with_defaults(study, table) for table in study.circuits]
        if study.attack and not tables:
            for name in _with_defaults(study, Searches())["model"]:
                self._attacks(name)
        for table in tables:
            self._add_searches(table)
        for job in follow_ups(study, self.jobs, self._files):
            self._add(job)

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
        folders = {key: self._files(getattr(study, key)) for key in _FOLDERS}
        data = Data(**folders, test_photos=study.test_photos)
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
                data=Data(),
                options=options | {"word": words, "style": styles, "limit": attack.limit},
                targets=tuple(map(labels.distinct_name, aims)),
                settings=blank.settings | {"word": " + ".join(words), "style": " + ".join(styles)},
            )
            jobs.append(self._add(job))
        return jobs

    def _subjects(self, name: str, given: Sequence[Sequence[str | int]], two: bool) -> list[Job]:
        """For each target or each attack, a search that still lacks its settings."""
        blank = self._opened(name)
        if self._study.attack:
            if given or two:
                raise InputError("An attack's words are its targets. Leave out target and binary.")
            return [replace(job, data=blank.data, needs=(job,)) for job in self._attacks(name)]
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
        names, given, seeds = table.pop("model"), table.pop("target", ()), table.pop("seeds", (0,))
        disjoint, two = table.pop("disjoint", False), table.pop("binary", False)
        for name in names:
            subjects = self._subjects(name, given, two)
            _require_few(len(subjects) * len(seeds) * math.prod(map(len, table.values())))
            searches = [
                (subject, self._checked(values, subject))
                for values, subject in product(every_combination(table), subjects)
            ]
            # Seeds go last, so that a study that is cut short has covered every target.
            for (place, seed), (subject, settings) in product(enumerate(seeds), searches):
                search, draw = settings | {"seed": seed}, (place, len(seeds)) if disjoint else None
                job = replace(
                    subject,
                    kind="discover",
                    options={"search": search, "draw": draw},
                    settings=subject.settings | search | {"disjoint": disjoint},
                )
                self._add(job)

    def _checked(self, values: dict[str, Any], subject: Job) -> dict[str, Any]:
        if isinstance(table := values.get("threshold"), Path):
            model, labels = subject.checkpoint.name, self.models[subject.checkpoint].labels
            own = listed_threshold(self._files(table), model, labels, subject.targets[0])
            values = values | {"threshold": own}
        return dict(search_settings(**values)[0])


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


def _require_few(jobs: int) -> None:
    if jobs > MAX_JOBS:
        raise InputError(f"This study has over {MAX_JOBS:,} jobs, which is the limit. Split it.")
