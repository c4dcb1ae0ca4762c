"""NMS beside lsnms, on scattered boxes.

lsnms pins an old Numba, so install it with `pip install --no-deps lsnms`.
"""

import lsnms
import numpy as np
from common import header, in_turns, row

import slidewin as sw


def scattered(count, spacing):
    rng = np.random.default_rng(0)
    corners = rng.uniform(0, spacing * count**0.5, (count, 2))
    return np.hstack([corners, corners + rng.uniform(15, 60, (count, 2))]), rng.random(count)


def beside_lsnms(boxes, scores):
    kept = sw.nms(sw.Detections(boxes, scores), iou=0.5)
    same = np.array_equal(kept.boxes, boxes[lsnms.nms(boxes, scores, 0.5)])
    slow, fast = in_turns(lambda: lsnms.nms(boxes, scores, 0.5), lambda: sw.nms(sw.Detections(boxes, scores), iou=0.5))
    return (
        f"{len(kept):,}",
        "yes" if same else "NO",
        f"{slow * 1e3:.0f} ms",
        f"{fast * 1e3:.0f} ms",
        f"{slow / fast:.1f}×",
    )


def main():
    header("100,000 boxes in", "Kept", "Same result", "lsnms", "slidewin", "Ratio")
    for spacing in (300, 60, 15):
        row(f"{round(spacing * 1e5**0.5):,} px square", *beside_lsnms(*scattered(100_000, spacing)))


if __name__ == "__main__":
    main()
