"""How long steps let a caller show how far they are."""

from collections.abc import Callable, Iterable
from typing import Any

Progress = Callable[[Iterable[Any], int, str], Iterable[Any]]
"""Is given items, their number and a description, and passes the items on."""


def silently(items: Iterable[Any], total: int, description: str) -> Iterable[Any]:
    """The `Progress` that shows nothing."""
    return items
