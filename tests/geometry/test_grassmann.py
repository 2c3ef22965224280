import pytest
import torch

from geombench.geometry.grassmann import leading_subspace, midpoint, orthonormalise, projector


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def test_orthonormalise_is_the_qr_factor_even_when_columns_nearly_coincide():
    basis = torch.randn(4, 9, 1) + 1e-4 * torch.randn(4, 9, 3)
    q, r = torch.linalg.qr(basis.double())
    expected = q * r.diagonal(dim1=1, dim2=2).sign()[:, None]
    torch.testing.assert_close(orthonormalise(basis), expected.float())


@pytest.mark.parametrize("values", [(1, 2, 3, 4, 5), (0, 0, 0, 1, 1)])
def test_leading_subspace_has_the_right_gradient_with_ties_on_either_side(values):
    turn = torch.linalg.qr(torch.randn(5, 5).double()).Q
    matrix = (turn * torch.tensor(values)) @ turn.T
    torch.testing.assert_close(projector(leading_subspace(matrix, 2)), projector(turn[:, 3:]))
    assert torch.autograd.gradcheck(
        lambda m: projector(leading_subspace(m + m.T, 2)), matrix.requires_grad_()
    )


def test_a_tie_across_the_cut_passes_no_gradient():
    matrix = torch.eye(4, requires_grad=True)
    (projector(leading_subspace(matrix, 2)) * torch.randn(4, 4)).sum().backward()
    assert not matrix.grad.any()


def test_midpoint_halves_the_principal_angles():
    first, second = orthonormalise(torch.randn(2, 9, 3).double())
    middle = midpoint(first, second)
    whole = torch.linalg.svdvals(first.T @ second).acos()
    for end in (first, second):
        torch.testing.assert_close(torch.linalg.svdvals(middle.T @ end).acos(), whole / 2)
