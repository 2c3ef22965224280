import pytest
import torch

from geombench.geometry.gram import cholesky_of_gram, vectorised_log_of_gram
from geombench.geometry.spd import vectorise
from geombench.geometry.spectral import logm
from support.matrices import assert_matches_float64, each_form, random, random_spd


def factorise(rows):
    return cholesky_of_gram(rows, rows.new_tensor([0.5, 0.1]), 1e-2)


def test_cholesky_is_torchs_with_a_right_gradient():
    rows = random(2, 4, 3).requires_grad_()
    matrix = 0.1 * rows[1] @ rows[1].T + 1e-2 * torch.eye(4).double()
    torch.testing.assert_close(factorise(rows)[1], torch.linalg.cholesky(matrix))
    assert torch.autograd.gradcheck(factorise, rows)


@pytest.mark.parametrize("rows", [random(2, 4, 4), 2 * torch.eye(3).double()[None]])
def test_logarithm_is_logm_with_a_right_gradient(rows):
    torch.testing.assert_close(vectorised_log_of_gram(rows), vectorise(logm(rows @ rows.mT)))
    assert torch.autograd.gradcheck(vectorised_log_of_gram, rows.clone().requires_grad_())


@each_form
@pytest.mark.parametrize(("size", "count"), [(1, 1), (8, 16), (17, 5), (66, 192)])
def test_float32_cholesky(size, count, form):
    assert_matches_float64(factorise, random(2, size, count), form=form)


@each_form
@pytest.mark.parametrize("size", [1, 8, 16, 17, 69, 146])
def test_float32_logarithm_survives_a_condition_number_that_float32_cannot_hold(size, form):
    rows = torch.linalg.cholesky(random_spd(2, size, spread=3)).float()
    assert_matches_float64(vectorised_log_of_gram, rows, form=form, tolerance=5e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_missing_cholesky_factor_shows_as_nan(dtype):
    rows = random(1, 3, 1, dtype=dtype)
    assert cholesky_of_gram(rows, rows.new_ones(1), -1e-3).isnan().any()
