"""The user's choice among the features, boosting rules and structures of a cascade."""

import math
from collections.abc import Iterable
from typing import NamedTuple

from slidewin.core.errors import SlidewinError, check_choice, check_number
from slidewin.training.boosting import RULES
from slidewin.training.families import FAMILIES
from slidewin.training.stages import Targets

STRUCTURES = ("soft", "classic", "nested", "tree")


class Variant(NamedTuple):
    features: tuple[str, ...] = ("channels",)
    boosting: str = "gentle"
    structure: str = "soft"
    targets: Targets | None = None

    @property
    def reads_pixels_only(self) -> bool:
        """Whether its features are all sums of brightness, which need no border."""
        return not {"channels", "gabor"} & {kind for name in self.features for kind in FAMILIES[name].kinds}

    @property
    def needs_one_window(self) -> bool:
        """Whether a class's objects share a window whatever their proportions, as an exported file has only one."""
        return self.exports or self.boosting == "vector"

    @property
    def exports(self) -> bool:
        """Whether OpenCV can express its models."""
        one_kind = "lbp" not in self.features or len(self.features) == 1
        return self.structure == "classic" and one_kind and all(FAMILIES[name].exports for name in self.features)


def checked_variant(
    features: str | Iterable[str], boosting: str, structure: str, stage_hit: float | None, stage_false: float | None
) -> Variant:
    """Names may be in any case, and features comma-separated."""
    listed = (
        features.split(",") if isinstance(features, str) else features if isinstance(features, Iterable) else [features]
    )
    names = [name for each in listed if (name := str(each).strip().lower())]
    boosting, structure = str(boosting).lower(), str(structure).lower()
    for name in names or [""]:
        check_choice("features", name, FAMILIES)
    check_choice("boosting", boosting, RULES)
    check_choice("structure", structure, STRUCTURES)
    if boosting == "vector" and structure != "soft":
        raise SlidewinError(f"vector boosting needs the structure soft, not {structure}; choose that, or another rule")
    targets = None
    if stage_hit is not None or stage_false is not None:
        if structure == "soft":
            raise SlidewinError("a soft cascade has no stages to set targets for; choose the structure classic")
        hit = check_number("stage_hit", 0.995 if stage_hit is None else stage_hit, 0.5, 1)
        targets = Targets(
            hit, check_number("stage_false", 0.5 if stage_false is None else stage_false, 0, math.nextafter(1, 0))
        )
    return Variant(tuple(name for name in FAMILIES if name in names), boosting, structure, targets)
