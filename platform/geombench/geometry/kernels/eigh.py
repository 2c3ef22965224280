"""Symmetric eigendecomposition in float64: Householder reflections, then implicit QL.

This is LAPACK's classic method without its blocking, which only pays for matrices larger than
those that come here.
"""

import math

import torch
from torch import Tensor

from geombench.geometry.kernels.compiler import kernel, routine
from geombench.geometry.kernels.lanes import BYTES, Array, packed, total, width, zeros
from geombench.geometry.kernels.launch import launch
from geombench.geometry.kernels.rows import blank

_WIDTH = BYTES // 8
_EPSILON = 2.0**-52
_MOST_SHIFTS = 60


@routine
def _tridiagonalise(matrix: Array, diagonal: Array, beside: Array) -> None:
    """Row i is left holding v, where I − v vᵀ cleared it. `beside[i]` joins rows i and i + 1."""
    rows = packed(matrix)
    image = zeros((matrix.shape[1],), 0.0)
    image_lanes = packed(image)
    for i in range(len(diagonal) - 1, 0, -1):
        chunks, last = (i + _WIDTH - 1) // _WIDTH, matrix[i, i - 1]
        diagonal[i] = matrix[i, i]
        for j in range(i, matrix.shape[1]):
            matrix[i, j] = 0
        square = 0.0
        for chunk in range(chunks):
            square += total(rows[i, chunk] * rows[i, chunk])
        beside[i - 1] = length = -math.copysign(math.sqrt(square), last)
        matrix[i, i - 1] = last - length
        shrink = 1 / math.sqrt(square - last * length) if square > _EPSILON**4 else 0.0
        for chunk in range(chunks):
            rows[i, chunk] *= shrink
        half = 0.0
        for chunk in range(chunks):
            even = odd = rows[i, chunk] * 0
            for j in range(0, i, 2):
                even += matrix[i, j] * rows[j, chunk]
                odd += matrix[i, j + 1] * rows[j + 1, chunk]
            image_lanes[chunk] = even + odd
            half += total(image_lanes[chunk] * rows[i, chunk]) / 2
        for chunk in range(chunks):
            image_lanes[chunk] -= half * rows[i, chunk]
        for chunk in range(chunks):
            reflector, correction = rows[i, chunk], image_lanes[chunk]
            for j in range(i):
                rows[j, chunk] = rows[j, chunk] - matrix[i, j] * correction - image[j] * reflector
    diagonal[0] = matrix[0, 0]


@routine
def _gather_reflections(matrix: Array, size: int, basis: Array) -> None:
    """Turn a zero `basis` into the product of the reflections."""
    rows, reflector = packed(basis), zeros((basis.shape[1],), basis[0, 0])
    lanes, step = packed(reflector), width(basis[0, 0])
    for i in range(size):
        basis[i, i], chunks = 1, (i + step - 1) // step
        for j in range(i):
            reflector[j] = matrix[i, j]
        for j in range(i):
            overlap = rows[j, 0] * lanes[0]
            for chunk in range(1, chunks):
                overlap += rows[j, chunk] * lanes[chunk]
            amount = total(overlap)
            for chunk in range(chunks):
                rows[j, chunk] -= amount * lanes[chunk]


@routine
def _diagonalise(diagonal: Array, beside: Array, basis: Array, tolerance: float) -> None:
    """QL steps with Wilkinson's shift, on a matrix whose largest entry was about 1."""
    size = len(diagonal)
    for top in range(size):
        for shifts in range(_MOST_SHIFTS + 1):
            end = top
            while end + 1 < size:
                smaller = min(abs(diagonal[end]), abs(diagonal[end + 1]))
                if not abs(beside[end]) > _EPSILON + tolerance * smaller:
                    break
                end += 1
            if end == top:
                break
            if shifts == _MOST_SHIFTS:
                diagonal[top] = math.nan
                break
            slope = (diagonal[top + 1] - diagonal[top]) / (2 * beside[top])
            root = math.copysign(math.sqrt(slope * slope + 1), slope)
            pivot = diagonal[end] - diagonal[top] + beside[top] / (slope + root)
            sine, cosine, moved = 1.0, 1.0, 0.0
            for i in range(end - 1, top - 1, -1):
                bulge, kept = sine * beside[i], cosine * beside[i]
                square = bulge * bulge + pivot * pivot
                # This chain sets the pace, so the root and the quotient are taken side by side.
                length, inverse = math.sqrt(square), 1 / square
                beside[i + 1] = length
                sine, cosine = bulge * inverse * length, pivot * inverse * length
                lower = diagonal[i + 1] - moved
                mixed = ((diagonal[i] - lower) * bulge + 2 * kept * pivot) * inverse
                moved, pivot = bulge * mixed, pivot * mixed - kept
                diagonal[i + 1] = lower + moved
                for chunk in range(basis.shape[1]):
                    x, y = basis[i, chunk], basis[i + 1, chunk]
                    basis[i, chunk] = cosine * x - sine * y
                    basis[i + 1, chunk] = sine * x + cosine * y
            diagonal[top] -= moved
            beside[top], beside[end] = pivot, 0


@routine
def decompose(matrix: Array, values: Array, basis: Array, tolerance: float) -> None:
    """Unordered eigenvalues, and eigenvectors as the rows of a zero `basis` of either precision.

    `matrix` is padded with zeros, has no entry much above 1, and is used up.
    """
    beside = zeros(values.shape, 0.0)
    _tridiagonalise(matrix, values, beside)
    _gather_reflections(matrix, len(values), basis)
    _diagonalise(values, beside, packed(basis), tolerance)


@kernel
def _eigh(start: int, stop: int, matrices: Array, values: Array, vectors: Array) -> None:
    size = matrices.shape[1]
    found = zeros((size,), 0.0)
    for index in range(start, stop):
        source, matrix, basis = matrices[index], blank(size, size, 0.0), blank(size, size, 0.0)
        # `poison` turns to NaN at any number that is not finite, and is otherwise zero.
        largest, poison = 1e-300, 0.0
        for i in range(size):
            for j in range(i + 1):
                largest, poison = max(largest, abs(source[i, j])), poison + 0 * source[i, j]
        shrink = 1 / largest
        for i in range(size):
            for j in range(i + 1):
                matrix[i, j] = matrix[j, i] = source[i, j] * shrink
        decompose(matrix, found, basis, _EPSILON)
        for i in range(size):
            poison += 0 * found[i]
        for i in range(size):
            rank = 0
            for j in range(size):
                rank += (found[j] < found[i]) | ((found[j] == found[i]) & (j < i))
            rank = rank if poison == 0 else i
            values[index, rank] = found[i] * largest + poison
            for j in range(size):
                vectors[index, rank, j] = basis[i, j] + poison


def eigh(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """As `torch.linalg.eigh` on (count, size, size). A matrix that is not finite gives NaN."""
    doubles = matrices.double().contiguous()
    values, vectors = doubles.new_empty(doubles.shape[:-1]), torch.empty_like(doubles)
    launch(_eigh, doubles, values, vectors)
    return values.to(matrices.dtype), vectors.to(matrices.dtype).mT
