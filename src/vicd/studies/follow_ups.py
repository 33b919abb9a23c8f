"""The jobs that a study does with its circuits."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from vicd.analysis.groups import Group, grouped
from vicd.core.steering_results import SteeringSettings
from vicd.studies.inputs import FileReader
from vicd.studies.job import Job
from vicd.studies.spec import Study, every_combination


def follow_ups(study: Study, jobs: Sequence[Job], files: FileReader) -> Iterator[Job]:
    attacks = [job for job in jobs if job.kind == "attack"]
    for group in grouped([job for job in jobs if job.kind == "discover"]):
        yield from _combined(study, group)
        if study.steer is None:
            continue
        table = study.steer.model_dump(exclude_unset=True, exclude={"test_on"})
        for values in every_combination(table):
            settings = SteeringSettings.from_options(**values)
            defences = [_defence(search, settings) for search in group.members]
            for defence in defences:
                yield defence
                for folder in study.steer.test_on:
                    yield _following("test", [defence], folder=files(folder))
                yield from _tests_on_other_styles(defence, attacks)
            if retrieval := study.retrieval:
                inputs = {"captions": files(retrieval.captions), "images": files(retrieval.images)}
                yield _following("retrieval", defences, **dict(retrieval) | inputs)


def _following(kind: str, needs: Sequence[Job], **options: object) -> Job:
    return replace(needs[0], kind=kind, options=options, needs=tuple(needs))


def _combined(study: Study, group: Group[Job]) -> Iterator[Job]:
    for couples in group.class_pairs(study.unions) if study.unions else ():
        runs = [run for couple in couples for run in couple]
        yield replace(_following("unions", runs), targets=runs[0].targets + runs[1].targets)
    for runs in group.runs.values():
        if study.consensus and len(runs) > 1:
            yield _following("consensus", runs)


def _defence(search: Job, settings: SteeringSettings) -> Job:
    steering = dict(settings) | {"seed": search.settings["seed"]}
    return _following("steer", [search], steering=steering, draw=search.options["draw"])


def _tests_on_other_styles(defence: Job, attacks: Sequence[Job]) -> Iterator[Job]:
    for attack in attacks:
        has_its_words = (attack.checkpoint, attack.targets) == (defence.checkpoint, defence.targets)
        if has_its_words and attack not in defence.needs[0].needs:
            yield _following("test", [defence, attack])
