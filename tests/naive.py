"""Slow, obvious twins of the kernels. They share no code with slidewin."""

import math

import numpy as np


def resize(plane, size):
    def weights(old, new):
        matrix = np.zeros((new, old), np.int64)
        for index in range(new):
            centre = min(max(1 / (new / old) * (index + 0.5) - 0.5, 0), old - 1)
            share = round((centre - math.floor(centre)) * 256)
            matrix[index, math.floor(centre)] += 256 - share
            matrix[index, math.ceil(centre)] += share
        return matrix

    exact = weights(plane.shape[0], size[1]) @ plane @ weights(plane.shape[1], size[0]).T
    return ((exact + 2**15) >> 16).astype(np.uint8)


def rect_sum(windows, rect, tilted=False):
    """The sum of the pixels under a rectangle, in each of `(..., h, w)` windows."""
    x, y, width, height = rect
    rows, columns = np.indices(windows.shape[-2:])
    if tilted:
        along, down = (rows - y) + (columns + 1 - x), (rows - y) - (columns + 1 - x)
        inside = (along >= 0) & (along < 2 * width) & (down >= 0) & (down < 2 * height)
    else:
        inside = (columns >= x) & (columns < x + width) & (rows >= y) & (rows < y + height)
    return windows[..., inside].sum(axis=-1, dtype=np.int64)


def lbp(windows, cell):
    x, y, width, height = cell
    ring = [(0, 0), (1, 0), (2, 0), (2, 1), (2, 2), (1, 2), (0, 2), (0, 1), (1, 1)]
    *others, centre = (rect_sum(windows, (x + i * width, y + j * height, width, height)) for i, j in ring)
    return sum((other >= centre) << (7 - place) for place, other in enumerate(others))


def contrast(windows):
    """The standard deviation of each window less its border, times that area."""
    inner = windows[..., 1:-1, 1:-1].astype(np.int64)
    return np.sqrt(inner[0, 0].size * (inner**2).sum(axis=(-1, -2)) - inner.sum(axis=(-1, -2)) ** 2)


def haar(windows, rects, tilted):
    value = np.zeros(windows.shape[:-2], np.float32)
    for *rect, weight in rects:
        value += np.float32(weight) * rect_sum(windows, rect, tilted).astype(np.float32)
    with np.errstate(all="ignore"):
        return value * (1 / contrast(windows)).astype(np.float32)


def tree_value(windows, tree):
    """A tree is a leaf's value, or a dictionary with a feature, a `left` and a `right`."""
    if not isinstance(tree, dict):
        return np.full(windows.shape[:-2], float(np.float32(tree)))
    if "cell" in tree:
        left = tree["subset"][lbp(windows, tree["cell"])]
    else:
        left = haar(windows, tree["rects"], tree["tilted"]) < np.float32(tree["threshold"])
    return np.where(left, tree_value(windows, tree["left"]), tree_value(windows, tree["right"]))


def cascade(windows, stages, min_contrast, skip):
    """Which of `(rows, columns, h, w)` windows pass `(threshold, trees)` stages, and their last sums."""
    alive = np.ones(windows.shape[:2], bool)
    if min_contrast is not None:
        alive = contrast(windows) > min_contrast * windows[0, 0, 1:-1, 1:-1].size
    for index, (threshold, trees) in enumerate(stages):
        sums = sum(tree_value(windows, tree) for tree in trees)
        rejected = alive & (sums < np.float32(threshold) - np.float32(1e-5))
        if skip and index == 0:
            for column in range(1, alive.shape[1]):
                alive[:, column] &= ~(alive[:, column - 1] & rejected[:, column - 1])
        alive &= ~rejected
    return alive, sums


def overlap(a, b, over_smaller=False):
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    areas = [(box[2] - box[0]) * (box[3] - box[1]) for box in (a, b)]
    return shared and shared / (min(areas) if over_smaller else sum(areas) - shared)


def greedy_groups(boxes, labels, threshold, over_smaller=False):
    groups = []
    for index, box in enumerate(boxes):
        for group in groups:
            if labels[group[0]] == labels[index] and overlap(boxes[group[0]], box, over_smaller) > threshold:
                group.append(index)
                break
        else:
            groups.append([index])
    return groups


def chains(count, linked):
    groups = []
    for index in range(count):
        touched = [group for group in groups if any(linked(index, other) for other in group)]
        groups = [group for group in groups if group not in touched]
        groups.append(sorted([index, *(member for group in touched for member in group)]))
    return sorted(groups)


def mode(boxes, weights, start):
    """The centre and side to which Dalal's mean shift takes a square box, among square boxes."""
    sides = boxes[:, 2] - boxes[:, 0]
    points = np.column_stack([(boxes[:, :2] + boxes[:, 2:]) / 2, np.log(sides)])
    variances = np.column_stack([sides / 8, sides / 8, np.full(len(sides), math.log(1.3))]) ** 2
    point = points[start]
    for _ in range(500):
        pull = weights * np.exp(-((points - point) ** 2 / variances).sum(1) / 2) / np.sqrt(variances.prod(1))
        point = (pull @ (points / variances)) / (pull @ (1 / variances))
    return point[0], point[1], math.exp(point[2])


def hog(crop, shape):
    """The descriptor of `(bands, h, w)` pixels with a border of one."""
    tones = np.sqrt(crop.astype(float)) if shape.gamma else crop.astype(float)
    gradients = tones[:, 1:-1, 2:] - tones[:, 1:-1, :-2] + 1j * (tones[:, 2:, 1:-1] - tones[:, :-2, 1:-1])
    strongest = np.take_along_axis(gradients, np.abs(gradients).argmax(axis=0)[None], axis=0)[0]
    places = np.angle(strongest) / (math.pi * (1 + shape.signed)) * shape.bins - 0.5
    (width, height), (cell_width, cell_height), blocks = shape.block, shape.cell, []
    for left in range(0, shape.window[0] - width + 1, shape.block_stride[0]):
        for top in range(0, shape.window[1] - height + 1, shape.block_stride[1]):
            block = np.zeros((width // cell_width, height // cell_height, shape.bins))
            for y, x in np.ndindex(height, width):
                weight = math.exp(-((x - width / 2) ** 2 + (y - height / 2) ** 2) / (2 * ((width + height) / 8) ** 2))
                place, vote = places[top + y, left + x], weight * abs(strongest[top + y, left + x])
                for i, j in np.ndindex(block.shape[:2]):
                    share = max(1 - abs((x + 0.5) / cell_width - 0.5 - i), 0) * max(
                        1 - abs((y + 0.5) / cell_height - 0.5 - j), 0
                    )
                    block[i, j, math.floor(place) % shape.bins] += vote * share * (1 - place % 1)
                    block[i, j, (math.floor(place) + 1) % shape.bins] += vote * share * (place % 1)
            block = np.minimum(block.ravel() / (np.linalg.norm(block) + 0.1 * block.size), shape.clip)
            blocks.append(block / (np.linalg.norm(block) + 1e-3))
    return np.concatenate(blocks)


def channels(grey, cell):
    """The ten planes of one band, in floats, for the cells that have their whole border."""
    from scipy.ndimage import correlate

    grey = grey.astype(float)
    dx, dy = grey[1:-1, 2:] - grey[1:-1, :-2], grey[2:, 1:-1] - grey[:-2, 1:-1]
    rows, columns = dx.shape[0] // cell, dx.shape[1] // cell

    def pooled(values):
        return values[: rows * cell, : columns * cell].reshape(rows, cell, columns, cell).mean(axis=(1, 3)) * 4

    a = [abs(x * dx + y * dy) for x, y in [(1, 0), (2, 1), (1, 2), (0, 1), (-1, 2), (-2, 1)]]
    weights = [(1, 4, 1), (3, 2, 1), (1, 2, 3), (1, 4, 1), (3, 2, 1), (1, 2, 3)]
    bins = [pooled(p * a[k - 1] - q * a[k] + r * a[(k + 1) % 6]) for k, (p, q, r) in enumerate(weights)]
    level, magnitude, box, tent = pooled(grey[1:-1, 1:-1]), sum(bins), np.ones((5, 5)), np.outer([1, 2, 1], [1, 2, 1])
    energy = correlate(magnitude, box) / 4 + 225
    gain = 1.6e6 / energy / 65536
    planes = [level / 8, 64 + (25 * level - correlate(level, box)) * gain, 16 * np.log2(energy / 225) + 1]
    planes += [correlate(each, tent) * gain for each in (magnitude / 2, *bins)]
    return np.clip(planes, 0, 127)[:, 2:-2, 2:-2]


def forest_score(forest, leaf_numbers, output=0):
    """A window's sum if the stages accept it, given the leaf that it reaches in each tree, and otherwise None."""

    def visit(stage, kept, total):
        end, keep, passed, failed = forest.stages[stage].tolist()
        trees = range(forest.stages[stage - 1, 0] if stage else 0, end)
        added = sum(int(forest.leaves[tree, output, leaf_numbers[tree]]) for tree in trees)
        own, total = kept * max(keep, 0) // 256 + added, total + added * (keep >= 0)
        if own >= forest.marks[stage, output]:
            return total if passed < 0 else visit(passed, own, total)
        return None if failed < 0 else visit(failed, 0, 0)

    return visit(0, 0, 0)
