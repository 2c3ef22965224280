"""Seeded random matrices, and a comparison of two ways to compute one function."""

import pytest
import torch

from geombench.geometry.backend import portable

each_form = pytest.mark.parametrize(
    "form", ["kernel", "portable", pytest.param("cuda", marks=pytest.mark.cuda)]
)


def random(*shape, seed=0, dtype=torch.float64):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed)).to(dtype)


def random_spd(*shape, seed=0, spread=1.0):
    """`shape` ends with the size. The logarithms of the eigenvalues deviate by `spread`."""
    rotation = torch.linalg.qr(random(*shape, shape[-1], seed=seed)).Q
    values = (spread * random(*shape, seed=seed + 1)).exp()
    return (rotation * values.unsqueeze(-2)) @ rotation.mT


def relative_error(actual, expected):
    actual, expected = (tensor.detach().cpu().double() for tensor in (actual, expected))
    return float((actual - expected).norm() / expected.norm().clamp_min(1e-30))


def value_and_gradients(function, inputs, dtype, device="cpu"):
    leaves = [tensor.detach().to(device, dtype).requires_grad_() for tensor in inputs]
    value = function(*leaves)
    pull = random(*value.shape, seed=9, dtype=value.dtype).to(device)
    return [value, *torch.autograd.grad(value, leaves, pull)]


def assert_matches_float64(function, *inputs, form, tolerance=2e-4):
    """The float32 value and gradients in a `form` (kernel, portable or cuda) are float64's."""
    with portable():
        expected = value_and_gradients(function, inputs, torch.float64)
    if form == "kernel":
        actual = value_and_gradients(function, inputs, torch.float32)
    else:
        with portable():
            device = "cuda" if form == "cuda" else "cpu"
            actual = value_and_gradients(function, inputs, torch.float32, device)
    errors = [relative_error(*pair) for pair in zip(actual, expected, strict=True)]
    assert all(error < tolerance for error in errors), errors
