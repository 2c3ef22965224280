"""Gaussians as SPD matrices. Equation numbers are those of the GeomNet paper."""

import torch
from torch import Tensor

from geombench.geometry.spectral import identity_like


def fit_gaussian(samples: Tensor, ridge: float = 0.0) -> tuple[Tensor, Tensor]:
    """Mean and unbiased covariance, plus `ridge`·I, of samples shaped (..., count, size)."""
    mean = samples.mean(-2)
    centred = samples - mean.unsqueeze(-2)
    covariance = centred.mT @ centred / max(samples.shape[-2] - 1, 1)
    return mean, covariance + ridge * identity_like(covariance)


def embed_gaussian(mean: Tensor, covariance: Tensor, k: int) -> Tensor:
    """Eq. 3: the SPD matrix of determinant 1, `k` rows larger than the covariance.

    With k = 0 the mean is ignored. A covariance that is not positive definite gives NaN.
    """
    size = covariance.shape[-1]
    copies = mean.unsqueeze(-1).expand(*mean.shape, k)
    corner = torch.eye(k, dtype=mean.dtype, device=mean.device).expand(*mean.shape[:-1], k, k)
    upper = torch.cat([covariance + copies @ copies.mT, copies], -1)
    lower = torch.cat([copies.mT, corner], -1)
    factor, failed = torch.linalg.cholesky_ex(covariance)
    log_determinant = 2 * factor.diagonal(dim1=-2, dim2=-1).log().sum(-1)
    scale = (-log_determinant / (size + k)).exp().masked_fill(failed != 0, torch.nan)
    return scale[..., None, None] * torch.cat([upper, lower], -2)
