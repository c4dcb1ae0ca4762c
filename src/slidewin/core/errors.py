"""The exception that bad input raises, and the checks of arguments that many functions share."""

import importlib
import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

EXTRAS = {
    "cluster": "distributed",
    "geo": "rasterio",
    "hf": "transformers timm torch torchvision",
    "openvino": "openvino",
    "torch": "torch",
    "video": "av",
}
"""What pip must install for each extra."""


class SlidewinError(Exception):
    """Bad input: a file, an array or an argument. The message names the cause and the fix."""


def need(module: str, extra: str | None = None) -> Any:
    """Import an optional module, or say how to install it, and in which of slidewin's extras it is."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        packages = EXTRAS[extra] if extra else module.partition(".")[0]
        raise SlidewinError(
            f"{error}; install {f'the `{extra}` extra' if extra else 'it'} with `pip install {packages}`"
        ) from error


def check_number(name: str, value: object, low: float, high: float = math.inf) -> float:
    """Return `value` as a float if it is finite and lies from `low` to `high`."""
    if not isinstance(value, Real) or not math.isfinite(value) or not low <= float(value) <= high:
        raise SlidewinError(f"{name}={value!r} is not usable; give a number{_span(low, high)}")
    return float(value)


def check_whole(name: str, value: object, low: int, high: float = math.inf) -> int:
    """Return `value` as an int if it is a whole number from `low` to `high`."""
    if not isinstance(value, Integral) or not low <= int(value) <= high:
        raise SlidewinError(f"{name}={value!r} is not usable; give a whole number{_span(low, high)}")
    return int(value)


def check_pair(name: str, value: object, low: int, high: float = math.inf) -> tuple[int, int]:
    """Return two whole numbers from `low` to `high`, given those or one for both."""
    items = [value, value] if isinstance(value, Integral) else list(value) if isinstance(value, Iterable) else []
    if len(items) != 2:
        raise SlidewinError(f"{name}={value!r} is not usable; give two whole numbers, the width first")
    return check_whole(name, items[0], low, high), check_whole(name, items[1], low, high)


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """Refuse a `value` that is not one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise SlidewinError(f"{name}={value!r} is not known; choose from {', '.join(choices)}")


def _span(low: float, high: float) -> str:
    if high < math.inf:
        return f" from {low:g} to {high:g}"
    return f" of at least {low:g}" if low > -math.inf else ""
