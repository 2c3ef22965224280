import math

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from geombench.geometry.rotations import (
    arc_from_x,
    axis_angle,
    left_multiplier,
    log_motion,
    log_rotation,
    rotate_back,
)

TURNS = Rotation.from_quat(np.random.default_rng(0).normal(size=(20, 4)))
VECTORS = np.random.default_rng(1).normal(size=(20, 3))


def ours(turns):
    return torch.tensor(turns.as_quat(scalar_first=True).T)


def test_arc_from_x_is_scipys_shortest_alignment():
    expected = [Rotation.align_vectors(vector, [1, 0, 0])[0].as_rotvec() for vector in VECTORS]
    np.testing.assert_allclose(
        log_rotation(arc_from_x(torch.tensor(VECTORS).T)).T, expected, atol=1e-9
    )


@pytest.mark.parametrize(
    ("vector", "expected"),
    [
        ((0, 0, 0), (0, 0, 0)),
        ((2, 0, 0), (0, 0, 0)),
        ((-2, 0, 0), (0, 0, math.pi)),
        ((-1, 0, -1e-4), (0, math.pi - 1e-4, 0)),
    ],
)
def test_arc_from_x_at_its_singular_points(vector, expected):
    turn = log_rotation(arc_from_x(torch.tensor(vector, dtype=torch.float32)))
    np.testing.assert_allclose(turn, expected, atol=1e-5)


def test_rotate_back_and_products_agree_with_scipy():
    turned = rotate_back(ours(TURNS), torch.tensor(VECTORS).T)
    np.testing.assert_allclose(turned.T, TURNS.inv().apply(VECTORS))
    products = left_multiplier(ours(TURNS[0])) @ ours(TURNS)
    np.testing.assert_allclose(log_rotation(products).T, (TURNS[0] * TURNS).as_rotvec())


def test_log_motion_exponentiates_to_the_motion():
    turns = Rotation.concatenate([TURNS[1:], Rotation.identity()])
    twists = log_motion(ours(turns), torch.tensor(VECTORS).T).T
    for twist, turn, shift in zip(twists, turns, VECTORS, strict=True):
        generator = torch.zeros(4, 4).double()
        generator[:3, :3] = torch.linalg.cross(torch.eye(3).double(), twist[None, :3])
        generator[:3, 3] = twist[3:]
        expected = np.column_stack([turn.as_matrix(), shift])
        np.testing.assert_allclose(generator.matrix_exp()[:3], expected, atol=1e-9)


def test_the_identity_has_a_finite_gradient():
    identity = torch.tensor([1.0, 0, 0, 0], requires_grad=True)
    axis, angle = axis_angle(identity)
    (axis.sum() + angle).backward()
    assert identity.grad.isfinite().all()
