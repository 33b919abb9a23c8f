"""What steering was asked to do, what it measured, and how those figures read as tables."""

from typing import Any, Literal, Self

from pydantic import Field

from vicd.core.errors import InputError
from vicd.core.results import Estimate, describe_counts
from vicd.core.settings import Record

DEFAULT_REDUCTION = 0.95

Goal = Literal["defend", "suppress", "separate"]
Variant = Literal["pre-mean", "pre-medoid", "post-mean", "post-medoid"]
Table = list[tuple[str, ...]]
"""With its header."""

# Photos that pull the model towards the circuit's class are "attacked", whatever the goal.
_NAMES: dict[Goal, dict[str, str]] = {
    "defend": {
        "clean_accuracy": "clean accuracy",
        "clean_accuracy_top5": "clean accuracy, top 5",
        "attacked_accuracy": "attacked accuracy",
        "attacked_accuracy_top5": "attacked accuracy, top 5",
        "asr": "attack success",
        "asr_top5": "attack success, top 5",
        "own_accuracy": "accuracy on the word's own class",
    },
    "suppress": {
        "asr": "recall of the target",
        "asr_top5": "recall of the target, top 5",
        "clean_accuracy": "accuracy on other classes",
    },
    "separate": {
        "own_accuracy": "recall of the target",
        "attacked_accuracy": "recall of the other class",
        "asr": "the other class taken for the target",
        "clean_accuracy": "accuracy on all but the other class",
    },
}


class SteeringSettings(Record):
    method: Literal["fitted", "paper"] = "fitted"
    directions: Variant = "pre-mean"
    reduce: float | None = Field(default=None, gt=0, le=1)
    strength: float | None = Field(default=None, ge=0)
    separate: str | None = None
    samples: int = Field(default=160, ge=1)
    steps: int = Field(default=200, ge=1)
    seed: int = Field(default=0, ge=0)
    controls: bool = False

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        goals = [goal for goal in ("reduce", "strength") if options.get(goal) is not None]
        if (separate := options.get("separate")) is not None:
            options["separate"] = separate = str(separate)
        if len(goals) > 1 or (separate and goals == ["reduce"]):
            raise InputError(
                "--reduce chooses the strength, so leave out --strength and --separate."
            )
        if not goals and not separate:
            options["reduce"] = DEFAULT_REDUCTION
        return cls.checked(**options)


class Setting(Record):
    """One strength and last receiver layer, with its figures on validation photos."""

    strength: float
    last_layer: int
    asr: float
    clean_accuracy: float
    attacked_accuracy: float


class Comparison(Record):
    """One figure before and after steering."""

    plain: Estimate
    steered: Estimate
    change: Estimate
    """Paired, and resampled by photo."""


class DefenceEvaluation(Record):
    """Figures on test photos. One that nothing could be measured on is absent."""

    goal: Goal
    target: str
    precision: str
    figures: dict[str, Comparison]
    groups: dict[str, dict[str, Comparison]] = Field(default_factory=dict)
    """The attacked photos' figures, for each style and each word."""
    skipped: dict[str, int] = Field(default_factory=dict)
    notes: tuple[str, ...] = ()

    def names(self) -> dict[str, str]:
        return _NAMES[self.goal]

    def headline(self) -> str:
        return f"{self.goal.capitalize()}: {self.target}"

    def table(self) -> Table:
        rows: Table = [("figure", "plain", "steered", "change", "95% interval", "photos")]
        for key, name in self.names().items():
            if found := self.figures.get(key):
                rates = f"{found.plain.value:.1%}", f"{found.steered.value:.1%}"
                rows.append((name, *rates, *points(found.change), str(found.plain.count)))
            elif "top5" not in key:
                rows.append((name, "unmeasured", "", "", "", "0"))
        return rows

    def group_table(self) -> Table:
        keys = ("asr", "attacked_accuracy")
        rows: Table = [("", *(self.names().get(key, key) for key in keys), "photos")]
        for group, figures in self.groups.items():
            found = [figures.get(key) for key in keys]
            cells = (f"{f.plain.value:.1%} to {f.steered.value:.1%}" if f else "" for f in found)
            rows.append((group, *cells, str(max(f.plain.count for f in figures.values()))))
        return rows if self.groups else []

    def remarks(self) -> list[str]:
        left_out = [f"Left out: {describe_counts(self.skipped)}."] if self.skipped else []
        return [*left_out, *self.notes]

    def to_dict(self) -> dict[str, Any]:
        values: dict[str, float | None] = {}
        for key in _NAMES["defend"]:
            found = self.figures.get(key)
            values[key] = found.steered.value if found else None
            values[f"plain_{key}"] = found.plain.value if found else None
        return values | self.model_dump(mode="json")

    def _repr_html_(self) -> str:
        from vicd.reporting.notebook import defence_html

        return defence_html(self)


class Control(Record):
    """Another way to steer, at the setting that matches the defence's success on validation."""

    name: str
    setting: str
    figures: dict[str, float]
    lead: dict[str, Estimate]
    """The defence's figure less this one's, on the same test photos."""
    lead_by_style: dict[str, dict[str, Estimate]] = Field(default_factory=dict)

    def verdict(self, style: str = "") -> str:
        """A difference counts when its interval leaves out zero."""
        signs = {
            (1 if lead.low > 0 else -1) * (-1 if key == "asr" else 1)
            for key, lead in (self.lead | self.lead_by_style.get(style, {})).items()
            if not lead.low <= 0 <= lead.high
        }
        return "mixed" if len(signs) > 1 else {1: "better", -1: "worse", 0: "tie"}[sum(signs)]

    def verdicts(self) -> str:
        """With the styles for which it differs."""
        others = [
            f"{s}: {v}" for s in self.lead_by_style if (v := self.verdict(s)) != self.verdict()
        ]
        return self.verdict() + f" ({', '.join(others)})" * bool(others)


class Steering(Record):
    """How a defence was made."""

    settings: SteeringSettings
    plain: Setting
    chosen: Setting
    grids: dict[str, tuple[Setting, ...]]
    """What was tried on validation photos, for the defence first and then for the controls."""
    variants: dict[str, dict[str, tuple[Setting, ...]]] = Field(default_factory=dict)
    """By kind of direction, and by the edges that were steered."""
    controls: tuple[Control, ...] = ()
    versions: dict[str, str]
    job: str

    def control_table(self, names: dict[str, str]) -> Table:
        if not self.controls:
            return []
        keys = list(self.controls[0].lead)
        rows: Table = [("control", "setting", *(names[key] for key in keys), "the defence is")]
        for control in self.controls:
            cells = (
                "{:.1%} ({}; {})".format(control.figures[key], *points(control.lead[key]))
                for key in keys
            )
            rows.append((control.name, control.setting, *cells, control.verdicts()))
        return rows


def points(change: Estimate) -> tuple[str, str]:
    """A difference of rates and its interval, in percentage points."""
    return f"{100 * change.value:+.1f}", f"{100 * change.low:+.1f} to {100 * change.high:+.1f}"
