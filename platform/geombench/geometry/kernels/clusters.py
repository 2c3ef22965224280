"""K-means, and the embedded Gaussian of each cluster with its gradient."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from geombench.geometry.kernels.compiler import inlined, kernel, routine
from geombench.geometry.kernels.lanes import (
    WIDTH,
    Array,
    exp,
    log,
    packed,
    splat,
    sqrt,
    where,
    zeros,
)
from geombench.geometry.kernels.launch import across_matrices, launch, reversed_view, whole_lanes
from geombench.geometry.kernels.matrices import assign, inner
from geombench.geometry.kernels.rows import SINGLE, padded


@routine
def _average(rows: Array, labels: Array, counts: Array, means: Array) -> None:
    """Each cluster's count and mean. An empty cluster keeps the mean it had."""
    sums = zeros(means.shape, splat(0))
    for cluster in range(len(counts)):
        counts[cluster] = 0
    for point in range(len(labels)):
        cluster = labels[point]
        if 0 <= cluster < len(counts):
            counts[cluster] += np.float32(1)
            for chunk in range(rows.shape[1]):
                sums[cluster, chunk] += rows[point, chunk]
    for cluster in range(len(counts)):
        if counts[cluster] > 0:
            for chunk in range(rows.shape[1]):
                means[cluster, chunk] = sums[cluster, chunk] / counts[cluster]


@inlined
def _nearer(best: Array, first: Array, second: Array, cluster: int) -> Array:
    """The least score and its cluster, after those of `cluster` and the next."""
    score, label = best
    label, score = where(first < score, cluster, label), where(first < score, first, score)
    return where(second < score, second, score), where(second < score, cluster + 1, label)


@routine
def _find_nearest(columns: Array, centres: Array, offsets: Array, nearest: Array) -> None:
    """The centre with the least |c|²/2 − c·x, for 64 points and two centres at a time."""
    for block in range(0, len(nearest), 4):
        a = b = c = d = (splat(math.inf), splat(0))
        for cluster in range(0, len(centres), 2):
            a0 = b0 = c0 = d0 = splat(offsets[cluster])
            a1 = b1 = c1 = d1 = splat(offsets[cluster + 1])
            for i in range(columns.shape[1]):
                w, x = columns[block, i], columns[block + 1, i]
                y, z = columns[block + 2, i], columns[block + 3, i]
                u, v = centres[cluster, i], centres[cluster + 1, i]
                a0, b0, c0, d0 = a0 - u * w, b0 - u * x, c0 - u * y, d0 - u * z
                a1, b1, c1, d1 = a1 - v * w, b1 - v * x, c1 - v * y, d1 - v * z
            a, b = _nearer(a, a0, a1, cluster), _nearer(b, b0, b1, cluster)
            c, d = _nearer(c, c0, c1, cluster), _nearer(d, d0, d1, cluster)
        nearest[block], nearest[block + 1] = a[1], b[1]
        nearest[block + 2], nearest[block + 3] = c[1], d[1]


@kernel
def _kmeans(
    start: int, stop: int, all_points: Array, firsts: Array, steps: int, all_labels: Array
) -> None:
    _, count, features = all_points.shape
    clusters, blocks = len(firsts), (count + 4 * WIDTH - 1) // (4 * WIDTH) * 4
    columns, nearest = zeros((blocks, features * WIDTH), SINGLE), zeros((blocks * WIDTH,), SINGLE)
    counts, offsets = zeros((clusters,), SINGLE), zeros((clusters + 1,), SINGLE)
    offsets[clusters] = math.inf
    for index in range(start, stop):
        rows, labels = padded(all_points[index]), all_labels[index]
        centres = zeros((clusters + clusters % 2, rows.shape[1]), SINGLE)
        for point in range(count):
            labels[point] = -1
            for i in range(features):
                columns[point // WIDTH, i * WIDTH + point % WIDTH] = rows[point, i]
        for cluster in range(clusters):
            for i in range(features):
                centres[cluster, i] = rows[firsts[cluster], i]
        for _ in range(steps):
            for cluster in range(clusters):
                square = SINGLE
                for i in range(features):
                    square += centres[cluster, i] * centres[cluster, i]
                offsets[cluster] = square / 2
            _find_nearest(packed(columns), centres, offsets, packed(nearest))
            changed = False
            for point in range(count):
                changed |= labels[point] != np.int64(nearest[point])
                labels[point] = np.int64(nearest[point])
            if not changed:
                break
            _average(packed(rows), labels, counts, packed(centres))


def kmeans(points: Tensor, firsts: Tensor, steps: int) -> Tensor:
    labels = torch.empty(points.shape[:2], dtype=torch.int64)
    launch(_kmeans, points.contiguous(), firsts, steps, labels)
    return labels


@routine
def _centre(points: Array, labels: Array, counts: Array) -> Array:
    """Each point less its cluster's mean, and the means."""
    rows = padded(points)
    means = zeros((len(counts), rows.shape[1]), SINGLE)
    row_lanes, mean_lanes = packed(rows), packed(means)
    _average(row_lanes, labels, counts, mean_lanes)
    for point in range(len(labels)):
        if 0 <= labels[point] < len(counts):
            for chunk in range(row_lanes.shape[1]):
                row_lanes[point, chunk] -= mean_lanes[labels[point], chunk]
    return rows, means


@routine
def _cholesky(matrix: Array, size: int) -> None:
    """Factor the leading `size` rows in place."""
    for j in range(size):
        for i in range(j, size):
            entry = matrix[i, j]
            for m in range(j):
                entry -= matrix[i, m] * matrix[j, m]
            matrix[i, j] = sqrt(entry) if i == j else entry / matrix[j, j]


@routine
def _cholesky_backward(factor: Array, grad: Array, size: int) -> None:
    """Turn the gradient on a factor into that on its matrix's lower triangle, in place."""
    for j in range(size - 1, -1, -1):
        for i in range(size - 1, j - 1, -1):
            entry = grad[i, j] / factor[j, j]
            if i == j:
                entry *= 0.5
            else:
                grad[j, j] -= entry * factor[i, j]
            grad[i, j] = entry
            for m in range(j):
                grad[i, m] -= entry * factor[j, m]
                grad[j, m] -= entry * factor[i, m]


@kernel
def _embed(
    start: int,
    stop: int,
    all_points: Array,
    all_labels: Array,
    ridge: float,
    all_factors: Array,
    all_counts: Array,
    all_scales: Array,
) -> None:
    features, size, clusters = all_points.shape[2], all_factors.shape[1], all_counts.shape[1]
    for index in range(start, stop):
        labels, counts, entries = all_labels[index], all_counts[index], all_factors[index]
        rows, means = _centre(all_points[index], labels, counts)
        scatter = zeros((clusters, features, rows.shape[1]), SINGLE)
        row_lanes, scatter_lanes = packed(rows), packed(scatter)
        for chunk in range(row_lanes.shape[1]):
            for point in range(len(labels)):
                cluster, row = labels[point], row_lanes[point, chunk]
                if 0 <= cluster < clusters:
                    for i in range(features):
                        scatter_lanes[cluster, i, chunk] += rows[point, i] * row
        factors, scales = packed(entries).T, packed(all_scales[index])
        for block in range(len(factors)):
            staged = zeros((size, size * WIDTH), SINGLE)
            for lane in range(WIDTH):
                cluster = block * WIDTH + lane
                share = np.float32(1 / max(counts[cluster] - 1, 1))
                for i in range(features):
                    for j in range(i + 1):
                        staged[i, j * WIDTH + lane] = share * scatter[cluster, i, j]
                    for j in range(features, size):
                        staged[i, j * WIDTH + lane] = means[cluster, i]
            factor, log_determinant = packed(staged), splat(0)
            for i in range(size):
                factor[i, i] += ridge if i < features else 1.0
            _cholesky(factor, features)
            for i in range(features):
                log_determinant += log(factor[i, i])
            scales[block] = exp(log_determinant / -size)
            assign(scales[block], factor, factors[block])


@kernel
def _embed_backward(
    start: int,
    stop: int,
    all_points: Array,
    all_labels: Array,
    all_factors: Array,
    all_scales: Array,
    all_factor_grads: Array,
    point_grads: Array,
) -> None:
    features, size, clusters = all_points.shape[2], all_factors.shape[1], all_scales.shape[1]
    counts, staged = zeros((clusters,), SINGLE), zeros((size, size * WIDTH), SINGLE)
    factor, grad = zeros((size, size), splat(0)), packed(staged)
    for index in range(start, stop):
        labels, scales = all_labels[index], packed(all_scales[index])
        factors, factor_grads = packed(all_factors[index]).T, packed(all_factor_grads[index]).T
        rows, _ = _centre(all_points[index], labels, counts)
        # A point's gradient is an affine map of its offset; the last row is the constant.
        maps = zeros((clusters, features + 1, rows.shape[1]), SINGLE)
        for block in range(len(factors)):
            assign(1 / scales[block], factors[block], factor)
            assign(scales[block], factor_grads[block], grad)
            through_scale = inner(factor, grad) / size
            for i in range(features):
                grad[i, i] -= through_scale / factor[i, i]
            _cholesky_backward(factor, grad, features)
            for lane in range(WIDTH):
                cluster = block * WIDTH + lane
                share = np.float32(1 / max(counts[cluster] - 1, 1))
                each = np.float32(1 / max(counts[cluster], 1))
                for i in range(features):
                    for j in range(i + 1):
                        entry = share * staged[i, j * WIDTH + lane]
                        maps[cluster, i, j] = entry
                        maps[cluster, j, i] += entry
                    for j in range(features, size):
                        maps[cluster, features, i] += each * staged[i, j * WIDTH + lane]
        moved = zeros(rows.shape, SINGLE)
        map_lanes, moved_lanes = packed(maps), packed(moved)
        for chunk in range(moved_lanes.shape[1]):
            for point in range(len(labels)):
                cluster = labels[point]
                if 0 <= cluster < clusters:
                    row = map_lanes[cluster, features, chunk]
                    for i in range(features):
                        row += rows[point, i] * map_lanes[cluster, i, chunk]
                    moved_lanes[point, chunk] = row
        for point in range(len(labels)):
            for i in range(features):
                point_grads[index, point, i] = moved[point, i]


class ClusterFactors(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, points: Tensor, labels: Tensor, clusters: int, k: int, ridge: float
    ) -> tuple[Tensor, Tensor]:
        sets, size, slots = len(points), points.shape[-1] + k, whole_lanes(clusters)
        points, labels = points.contiguous(), labels.contiguous()
        factors = points.new_empty(sets, size, size, slots)
        counts, scales = points.new_empty(sets, slots), points.new_empty(sets, slots)
        launch(_embed, points, labels, float(ridge), factors, counts, scales)
        ctx.save_for_backward(points, labels, factors, scales)
        ctx.mark_non_differentiable(counts)
        return reversed_view(factors), counts

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
        saved = ctx.saved_tensors
        point_grads = torch.empty_like(saved[0])
        launch(_embed_backward, *saved, across_matrices(grad), point_grads)
        return point_grads, None, None, None, None
