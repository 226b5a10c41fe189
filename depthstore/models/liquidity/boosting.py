"""Histogram gradient boosting for three classes, as Numba kernels that release the GIL.

It grows the trees of scikit-learn's `HistGradientBoostingClassifier`, split for split. The shuffle nulls refit
tens of thousands of small models, and most of that library's time would go on what surrounds each fit.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic

BINS = 255
LANES = 4
"""Histograms of this many inputs are filled together, as they fit the first-level cache."""
MIN_LEAF = 20
MIN_HESSIAN = 1e-3
CLASSES = 3


class Trees(NamedTuple):
    """Complete binary trees, a round's classes in turn. Node i has the children 2i + 1 and 2i + 2."""

    start: np.ndarray
    """The score of each class before the first tree."""
    feature: np.ndarray
    last_left_bin: np.ndarray
    """`BINS` where a node does not split, so that every row goes left."""
    value: np.ndarray
    """Of each leaf."""


def bin_edges(column: np.ndarray) -> np.ndarray:
    """The upper edges of all bins but the last."""
    distinct = np.unique(column)
    if len(distinct) <= BINS:
        return (distinct[:-1] + distinct[1:]) / 2
    shares = np.linspace(0, 100, BINS + 1)[1:-1]
    return np.unique(np.percentile(np.sort(column), shares, method="averaged_inverted_cdf"))


def grow(binned: np.ndarray, labels: np.ndarray, depth: int, rounds: int, rate: float, l2: float) -> Trees:
    """Fit to a matrix of bin numbers."""
    rows, width = binned.shape
    lanes = np.zeros((rows, -(-width // LANES) * LANES), np.uint8)
    lanes[:, :width] = binned
    grouped = np.ascontiguousarray(lanes.view(np.uint32).T).view(np.uint8).reshape(-1, rows, LANES)
    # A class that never occurred starts from half a row, so that meeting it later has a finite cost.
    shares = np.log(np.maximum(np.bincount(labels, minlength=CLASSES), 0.5) / rows)
    splits = (rounds * CLASSES, 2**depth - 1)
    trees = Trees(
        shares - shares.mean(),
        np.zeros(splits, np.int64),
        np.full(splits, BINS, np.int64),
        np.zeros((rounds * CLASSES, 2**depth)),
    )
    # Aligned to cache lines, so that no bin straddles two.
    size = splits[1] * lanes.shape[1] * (BINS + 1) * 4
    memory = np.empty(size + 8)
    histograms = memory[-memory.ctypes.data % 64 // 8 :][:size].reshape(splits[1], -1)
    _boost(grouped, labels.astype(np.int64), trees, histograms, rate, l2)
    return trees


@njit(cache=True, nogil=True)
def class_scores(binned: np.ndarray, trees: Trees) -> np.ndarray:
    scores = np.empty((len(binned), CLASSES))
    scores[:] = trees.start
    splits = trees.feature.shape[1]
    for tree in range(len(trees.value)):
        for row in range(len(binned)):
            node = 0
            while node < splits:
                node = (
                    2 * node + 1 + (binned[row, trees.feature[tree, node]] > trees.last_left_bin[tree, node])
                )
            scores[row, tree % CLASSES] += trees.value[tree, node - splits]
    return scores


@intrinsic
def _add_row(context: Any, histogram: Any, slot: Any, pulls: Any, row: Any) -> Any:
    """`histogram[4 * slot :][:4] += pulls[row]` as one vector addition, which Numba does not find by itself."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def vector(position: int, element: Any) -> Any:
            data = context.make_array(signature.args[position])(context, builder, values[position]).data
            pointer = builder.bitcast(data, ir.VectorType(element, 4).as_pointer())
            return builder.gep(pointer, [values[position + 1]])

        target = vector(0, ir.DoubleType())
        added = builder.fpext(
            builder.load(vector(2, ir.FloatType()), align=4), ir.VectorType(ir.DoubleType(), 4)
        )
        builder.store(builder.fadd(builder.load(target, align=8), added), target, align=8)
        return context.get_dummy_value()

    return types.void(histogram, types.intp, pulls, types.intp), generate


@njit(cache=True, nogil=True)
def _fill(histogram: np.ndarray, grouped: np.ndarray, pulls: np.ndarray, rows: np.ndarray) -> None:
    """For each input and bin: the sums of gradient and hessian, the count, and a spare."""
    span = LANES * (BINS + 1) * 4
    for group in range(len(grouped)):
        part, bins = histogram[group * span : (group + 1) * span], grouped[group]
        for i in range(span):
            part[i] = 0.0
        for i in range(len(rows)):
            row = rows[i]
            for lane in range(LANES):
                _add_row(part, lane * (BINS + 1) + bins[row, lane], pulls, row)  # type: ignore[call-arg]


@njit(cache=True, nogil=True, error_model="numpy")
def _best_split(histogram: np.ndarray, node: np.ndarray, loss: float, l2: float, left: np.ndarray) -> int:
    """The slot of the best split's last left bin, with the left sums in `left`; or -1 if none gains."""
    gradient, hessian, count = node[0], node[1], node[2]
    best, best_gain, bar = -1, 0.0, -loss * (1 - 1e-9)
    for first in range(0, len(histogram) // 4, BINS + 1):
        bins = histogram[4 * first : 4 * (first + BINS + 1)]
        g = h = n = 0.0
        for i in range(BINS):
            g, h, n = g + bins[4 * i], h + bins[4 * i + 1], n + bins[4 * i + 2]
            rest, below, above = gradient - g, h + l2 + 1e-15, hessian - h + l2 + 1e-15
            # Nearly every bin fails this test, which needs no division.
            if g * g * above + rest * rest * below <= bar * below * above:
                continue
            if min(n, count - n) < MIN_LEAF or min(h, hessian - h) < MIN_HESSIAN:
                continue
            gain = loss - g * (-g / below) - rest * (-rest / above)
            if gain > best_gain:
                best, best_gain, bar = first + i, gain, (gain - loss) * (1 - 1e-9)
                left[0], left[1], left[2] = g, h, n
    return best


@njit(cache=True, nogil=True)
def _divide(rows: np.ndarray, spare: np.ndarray, bins: np.ndarray, lane: int, last_left_bin: int) -> None:
    """Move the rows that go left to the front, keeping their order."""
    left = right = np.uint64(0)
    for i in range(len(rows)):
        row = rows[i]
        goes_right = np.uint64(bins[row, np.uint64(lane)] > last_left_bin)
        rows[left] = spare[right] = row
        left += np.uint64(1) - goes_right
        right += goes_right
    for i in range(right):
        rows[left + np.uint64(i)] = spare[i]


@njit(cache=True, nogil=True, error_model="numpy")
def _pull(scores: np.ndarray, labels: np.ndarray, pulls: np.ndarray) -> None:
    """Gradient and hessian of the log-loss, in single precision as scikit-learn keeps them."""
    for row in range(len(labels)):
        top = max(scores[0, row], scores[1, row], scores[2, row])
        odds = np.exp(scores[0, row] - top), np.exp(scores[1, row] - top), np.exp(scores[2, row] - top)
        total = odds[0] + odds[1] + odds[2]
        for k in range(CLASSES):
            share = odds[k] / total
            pulls[k, row, 0], pulls[k, row, 1] = share - (labels[row] == k), share * (1.0 - share)


@njit(cache=True, nogil=True, error_model="numpy")
def _boost(
    grouped: np.ndarray, labels: np.ndarray, trees: Trees, histograms: np.ndarray, rate: float, l2: float
) -> None:
    count, splits = len(labels), trees.feature.shape[1]
    scores, pulls = np.empty((CLASSES, count)), np.ones((CLASSES, count, 4), np.float32)
    order, spare = np.empty(count, np.uint32), np.empty(count, np.uint32)
    # For each node: its sums, where its rows start in `order`, and which histogram is its own.
    sums = np.zeros((2 * splits + 1, 3))
    starts, held = np.zeros(len(sums), np.int64), np.zeros(len(sums), np.int64)
    for k in range(CLASSES):
        for row in range(count):
            scores[k, row] = trees.start[k]
    for tree in range(len(trees.value)):
        k = tree % CLASSES
        if k == 0:
            _pull(scores, labels, pulls)
        for row in range(count):
            order[row] = row
        _fill(histograms[0], grouped, pulls[k], order)
        sums[:] = 0.0
        for i in range(BINS):
            for part in range(3):
                sums[0, part] += histograms[0, 4 * i + part]
        for node in range(len(sums)):
            rows = order[starts[node] : starts[node] + int(sums[node, 2])]
            # As in scikit-learn, the root is worth nothing, even when it stays a leaf.
            value = -sums[node, 0] / (sums[node, 1] + l2 + 1e-15) if node else 0.0
            left, right, slot = 2 * node + 1, 2 * node + 2, -1
            if node < splits and len(rows) >= 2 * MIN_LEAF:
                slot = _best_split(histograms[held[node]], sums[node], sums[node, 0] * value, l2, sums[left])
            if slot < 0:
                if len(rows):
                    leaf = node
                    while leaf < splits:
                        leaf = 2 * leaf + 1
                    trees.value[tree, leaf - splits] = value * rate
                    for i in range(len(rows)):
                        scores[k, rows[i]] += value * rate
                continue
            feature, last_left_bin = divmod(slot, BINS + 1)
            trees.feature[tree, node], trees.last_left_bin[tree, node] = feature, last_left_bin
            _divide(rows, spare, grouped[feature // LANES], feature % LANES, last_left_bin)
            for part in range(3):
                sums[right, part] = sums[node, part] - sums[left, part]
            on_left = int(sums[left, 2])
            starts[left], starts[right] = starts[node], starts[node] + on_left
            if left < splits:
                # Only the smaller child is counted. The other is what remains of its parent.
                small, large = (left, right) if 2 * on_left < len(rows) else (right, left)
                held[small], held[large] = node + 1, held[node]
                counted, remainder = histograms[node + 1], histograms[held[node]]
                _fill(counted, grouped, pulls[k], rows[:on_left] if small == left else rows[on_left:])
                for i in range(len(counted)):
                    remainder[i] -= counted[i]
