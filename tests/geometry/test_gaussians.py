import numpy as np
import pytest
import torch

from geombench.geometry.gaussians import embed_gaussian, fit_gaussian, gaussian_factor
from support.matrices import random, random_spd


@pytest.mark.parametrize("k", range(4))
def test_embedding_is_equation_3(k):
    mean, covariance = random(3), random_spd(3)
    copies = np.tile(mean.numpy()[:, None], k)
    corner = covariance.numpy() + k * np.outer(mean, mean)
    block = np.block([[corner, copies], [copies.T, np.eye(k)]])
    expected = block * np.linalg.det(covariance) ** (-1 / (3 + k))
    factor = gaussian_factor(mean, covariance, k)
    assert embed_gaussian(mean, covariance, k).numpy() == pytest.approx(expected)
    assert (factor @ factor.T).numpy() == pytest.approx(expected)
    assert factor.det() == pytest.approx(1)


def test_fit_is_numpys_plus_the_ridge():
    samples = random(9, 3)
    mean, covariance = fit_gaussian(samples, 0.5)
    assert mean.numpy() == pytest.approx(samples.numpy().mean(0))
    assert covariance.numpy() == pytest.approx(np.cov(samples.numpy().T) + 0.5 * np.eye(3))


def test_a_covariance_that_is_not_positive_definite_gives_nan():
    assert embed_gaussian(torch.zeros(2), torch.tensor([[1.0, 2], [2, 1]]), 1).isnan().all()
