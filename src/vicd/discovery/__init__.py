"""Ways to find a circuit. A new method is one file, and one line in `METHODS`."""

from collections.abc import Callable

from vicd.discovery import sequential
from vicd.discovery.task import Found, Task

METHODS: dict[str, Callable[[Task], Found]] = {"sequential": sequential.find}
