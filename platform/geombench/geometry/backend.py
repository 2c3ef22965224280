"""Which form of a primitive runs: the compiled kernel, or its portable PyTorch twin."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_portable = ContextVar("portable", default=False)


@contextmanager
def portable() -> Iterator[None]:
    """Run on the CPU what a GPU would run. A backward pass follows its forward pass."""
    token = _portable.set(True)
    try:
        yield
    finally:
        _portable.reset(token)


def require_shape(name: str, tensor: Tensor, shape: Sequence[int]) -> None:
    """Kernels check no index, so every shape is checked before it reaches one."""
    if tensor.shape != tuple(shape):
        raise ValueError(f"{name} must have the shape {tuple(shape)}, not {tuple(tensor.shape)}")


def kernels_take(tensor: Tensor, dtype: torch.dtype = torch.float32) -> bool:
    return tensor.is_cpu and tensor.dtype == dtype and not _portable.get()
