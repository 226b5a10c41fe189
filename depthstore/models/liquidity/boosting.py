"""Histogram gradient boosting for three classes, as Numba kernels that release the GIL.

It grows the trees of scikit-learn's `HistGradientBoostingClassifier`, split for split. The shuffle nulls refit
tens of thousands of small models, and that library's overhead for each fit would dominate.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from depthstore.book.compiled import cached, inlined, inner, kernel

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
    """The value of each leaf."""


class _Work(NamedTuple):
    odds: np.ndarray
    """The exponential of each class's score, by row. A leaf updates it by a product, saving an exp for each row."""
    gradients: np.ndarray
    """By class and row: gradient, hessian, a count of one and padding, in float32 as in scikit-learn."""
    order: np.ndarray
    """Row numbers grouped by node, and scratch space for partitioning them."""
    histograms: np.ndarray
    """By input and bin, the sums of `gradients` over that bin and all below it."""
    sums: np.ndarray
    """The sums of `gradients`, by node."""
    places: np.ndarray
    """By node: where its rows start in `order`, and which histogram is its own."""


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
    # A class that never occurred starts from half a row, so that its loss on test rows is finite.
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
    work = _Work(
        np.repeat(np.exp(trees.start)[:, None], rows, axis=1),
        np.ones((CLASSES, rows, 4), np.float32),
        np.empty((2, rows), np.uint32),
        histograms,
        np.empty((2 * splits[1] + 1, 3)),
        np.zeros((2, 2 * splits[1] + 1), np.int64),
    )
    _boost(grouped, labels.astype(np.int64), trees, work, rate, l2)
    return trees


@cached(nogil=True)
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
def _add_four(context: Any, target: Any, slot: Any, source: Any, row: Any) -> Any:
    """Add the row-th four numbers of `source` to the slot-th four of `target`, as one vector addition."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def four(position: int) -> tuple[Any, Any]:
            array = signature.args[position]
            vector = ir.VectorType(context.get_data_type(array.dtype), 4)
            data = context.make_array(array)(context, builder, values[position]).data
            pointer = builder.gep(builder.bitcast(data, vector.as_pointer()), [values[position + 1]])
            return pointer, builder.load(pointer, align=4)

        (pointer, present), (_, added) = four(0), four(2)
        builder.store(builder.fadd(present, builder.fpext(added, present.type)), pointer, align=8)
        return context.get_dummy_value()

    return types.void(target, types.intp, source, types.intp), generate


@inner
def _fill(histogram: np.ndarray, grouped: np.ndarray, gradients: np.ndarray, rows: np.ndarray) -> None:
    span = LANES * (BINS + 1) * 4
    for group in range(len(grouped)):
        part, bins = histogram[group * span : (group + 1) * span], grouped[group]
        for i in range(span):
            part[i] = 0.0
        for i in range(len(rows)):
            row = rows[i]
            for lane in range(LANES):
                _add_four(part, lane * (BINS + 1) + bins[row, lane], gradients, row)
        for i in range(BINS):
            for lane in range(LANES):
                _add_four(part, lane * (BINS + 1) + i + 1, part, lane * (BINS + 1) + i)


@inlined
def _may_beat(bins: np.ndarray, i: int, node: tuple[float, float, float], l2: float, bar: float) -> bool:
    """Whether a split after bin i is allowed and could beat the best score, `bar`. It has no branch or division."""
    g, h, n = bins[4 * i], bins[4 * i + 1], bins[4 * i + 2]
    rest, below, above = node[0] - g, h + l2 + 1e-15, node[1] - h + l2 + 1e-15
    allowed = (n >= MIN_LEAF) & (node[2] - n >= MIN_LEAF) & (h >= MIN_HESSIAN) & (node[1] - h >= MIN_HESSIAN)
    return allowed & (g * g * above + rest * rest * below > bar * below * above)


@inner
def _best_split(histogram: np.ndarray, node: tuple[float, float, float], loss: float, l2: float) -> int:
    """The slot of the best split's last left bin, or -1 if none gains."""
    best, best_gain, bar = -1, 0.0, -loss * (1 - 1e-9)
    for first in range(0, len(histogram) // 4, BINS + 1):
        bins = histogram[4 * first : 4 * (first + BINS + 1)]
        # This loop is vectorised, and rules out most inputs.
        candidates = 0
        for i in range(BINS + 1):
            candidates += _may_beat(bins, i, node, l2, bar)
        for i in range(BINS if candidates else 0):
            if _may_beat(bins, i, node, l2, bar):
                g, h = bins[4 * i], bins[4 * i + 1]
                gain = loss - g * _value(g, h, l2) - (node[0] - g) * _value(node[0] - g, node[1] - h, l2)
                if gain > best_gain:
                    best, best_gain, bar = first + i, gain, (gain - loss) * (1 - 1e-9)
    return best


@inlined
def _value(gradient: float, hessian: float, l2: float) -> float:
    return -gradient / (hessian + l2 + 1e-15)


@inner
def _partition(rows: np.ndarray, spare: np.ndarray, bins: np.ndarray, last_left_bin: int) -> None:
    """Move the rows that go left to the front, keeping their order."""
    left = right = np.uint64(0)
    for i in range(len(rows)):
        row = rows[i]
        goes_right = np.uint64(bins[row] > last_left_bin)
        rows[left] = spare[right] = row
        left += np.uint64(1) - goes_right
        right += goes_right
    moved = rows[left:]
    for i in range(len(moved)):
        moved[i] = spare[i]


@inner
def _update_gradients(odds: np.ndarray, labels: np.ndarray, gradients: np.ndarray) -> None:
    for row in range(len(labels)):
        scale = 1.0 / (odds[0, row] + odds[1, row] + odds[2, row])
        for k in range(CLASSES):
            share = odds[k, row] = odds[k, row] * scale
            gradients[k, row, 0], gradients[k, row, 1] = share - (labels[row] == k), share * (1.0 - share)


@kernel
def _boost(
    grouped: np.ndarray, labels: np.ndarray, trees: Trees, work: _Work, rate: float, l2: float
) -> None:
    splits, histograms, sums = trees.feature.shape[1], work.histograms, work.sums
    order, starts, held = work.order[0], work.places[0], work.places[1]
    for tree in range(len(trees.value)):
        odds, gradients = work.odds[tree % CLASSES], work.gradients[tree % CLASSES]
        if tree % CLASSES == 0:
            _update_gradients(work.odds, labels, work.gradients)
        for row in range(len(labels)):
            order[row] = row
        _fill(histograms[0], grouped, gradients, order)
        sums[:] = 0.0
        for part in range(3):
            sums[0, part] = histograms[0, 4 * BINS + part]
        for node in range(len(sums)):
            own, histogram = (sums[node, 0], sums[node, 1], sums[node, 2]), histograms[held[node]]
            rows = order[starts[node] : starts[node] + int(own[2])]
            # As in scikit-learn, the root's value is zero, even when it stays a leaf.
            value = _value(own[0], own[1], l2) if node else 0.0
            left, right, slot = 2 * node + 1, 2 * node + 2, -1
            if node < splits and len(rows) >= 2 * MIN_LEAF:
                slot = _best_split(histogram, own, own[0] * value, l2)
            if slot < 0:
                if len(rows):
                    leaf = node
                    while leaf < splits:
                        leaf = 2 * leaf + 1
                    trees.value[tree, leaf - splits] = value * rate
                    factor = np.exp(min(max(value * rate, -300.0), 300.0))
                    for i in range(len(rows)):
                        odds[rows[i]] *= factor
                continue
            feature, last_left_bin = slot // (BINS + 1), slot % (BINS + 1)
            trees.feature[tree, node], trees.last_left_bin[tree, node] = feature, last_left_bin
            _partition(rows, work.order[1], grouped[feature // LANES, :, feature % LANES], last_left_bin)
            for part in range(3):
                sums[left, part] = histogram[4 * slot + part]
                sums[right, part] = own[part] - sums[left, part]
            on_left = int(sums[left, 2])
            starts[left], starts[right] = starts[node], starts[node] + on_left
            if left < splits:
                # Build the smaller child's histogram, and get the other's by subtracting it from the parent's.
                small, large = (left, right) if 2 * on_left < len(rows) else (right, left)
                held[small], held[large], counted = node + 1, held[node], histograms[node + 1]
                _fill(counted, grouped, gradients, rows[:on_left] if small == left else rows[on_left:])
                for i in range(len(counted)):
                    histogram[i] -= counted[i]
