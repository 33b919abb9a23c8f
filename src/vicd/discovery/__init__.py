"""Ways to find a circuit. A new method is one function, and one line in `METHODS`."""

from collections.abc import Callable
from dataclasses import dataclass

from vicd.discovery import learned, ranked, sequential
from vicd.discovery.task import Found, Task


@dataclass(frozen=True)
class Method:
    find: Callable[[Task], Found]
    options: tuple[str, ...] = ()
    """The settings that it takes, besides those that all methods do."""
    criterion: str | None = "logit"
    uses_gradients: bool = False

    @property
    def uses_negatives(self) -> bool:
        return "false_fire" in self.options


METHODS = {
    "learned": Method(
        learned.find,
        ("steps", "exact", "false_fire", "agreement"),
        criterion=None,
        uses_gradients=True,
    ),
    "sequential": Method(sequential.find, ("threshold", "exact")),
    "eap": Method(ranked.eap, uses_gradients=True),
    "eap-ig": Method(ranked.eap_ig, ("steps",), uses_gradients=True),
    "random": Method(ranked.random),
}
