import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from geombench.data.batches import Batcher, LooseClips
from geombench.data.preprocessing import Preprocessing
from geombench.data.skeletons import NTU, SBU


def random_clips(*lengths, joints=15):
    rng = np.random.default_rng(0)
    return [rng.normal(1, 0.3, (length, 2, joints, 3)).astype(np.float32) for length in lengths]


def batch(clips, flips=None, skeleton=SBU, vary=False, device="cpu", **settings):
    indices, settings = np.arange(len(clips)), Preprocessing(**settings)
    batcher = Batcher(LooseClips(clips), indices, skeleton, settings, torch.device(device))
    torch.manual_seed(0)
    flips = None if flips is None else torch.tensor(flips)
    return batcher.clips(torch.arange(len(clips)), flips, vary=vary).cpu().numpy()


@given(st.lists(st.integers(1, 40), min_size=1, max_size=4), st.integers(3, 50))
def test_resampling_is_linear_interpolation(lengths, frames):
    clips = random_clips(*lengths)
    for clip, got in zip(clips, batch(clips, frames=frames, centre="none"), strict=True):
        times = np.linspace(0, len(clip) - 1, frames)
        expected = np.interp(times, np.arange(len(clip)), clip[:, 1, 4, 2])
        np.testing.assert_allclose(got[:, 1, 4, 2], expected, atol=1e-4)


def test_a_person_who_appears_is_never_blended_with_their_absence():
    (clip,) = random_clips(2)
    clip[0, 1] = 0
    (got,) = batch([clip], frames=10, centre="none")
    assert not got[:5, 1].any()
    np.testing.assert_array_equal(got[5:, 1], np.broadcast_to(clip[1, 1], (5, 15, 3)))


def test_centring_uses_the_torsos_that_were_seen_and_keeps_absence():
    (clip,) = random_clips(4)
    clip[:, 1] = 0
    (got,) = batch([clip], frames=4)
    np.testing.assert_allclose(got[:, 0], clip[:, 0] - clip[:, 0, SBU.centre].mean(0), atol=1e-5)
    assert not got[:, 1].any()
    clip[0] = 0
    (got,) = batch([clip], frames=4, centre="first-frame")
    np.testing.assert_allclose(got[1:, 0], clip[1:, 0] - clip[1, 0, SBU.centre], atol=1e-5)


@pytest.mark.parametrize("skeleton", [SBU, NTU])
def test_flips_swap_people_and_mirror_sides(skeleton):
    (clip,) = random_clips(3, joints=len(skeleton.joints))
    same, swapped, mirrored, both = batch(
        [clip] * 4, [0, 1, 2, 3], skeleton, frames=3, centre="none"
    )
    np.testing.assert_array_equal(swapped, same[:, ::-1])
    np.testing.assert_array_equal(both, mirrored[:, ::-1])
    for joint, name in enumerate(skeleton.joints):
        twin = name.replace("left", "right") if "left" in name else name.replace("right", "left")
        expected = same[:, :, skeleton.joints.index(twin)] * [-1, 1, 1]
        np.testing.assert_array_equal(mirrored[:, :, joint], expected)


def test_a_lone_person_stays_first():
    (clip,) = random_clips(3)
    clip[:, 1] = 0
    np.testing.assert_array_equal(batch([clip], [1], frames=3, centre="none")[0], clip)


def test_rotation_keeps_heights_and_distances():
    clips = random_clips(5, 7)
    plain, turned = batch(clips), batch(clips, vary=True, rotation=1)
    assert not np.allclose(plain, turned, atol=1e-2)
    np.testing.assert_allclose(turned[..., 1], plain[..., 1], atol=1e-5)
    np.testing.assert_allclose(*(np.linalg.norm(c, axis=-1) for c in (turned, plain)), atol=1e-5)


def test_a_crop_is_a_stretch_of_the_clip_no_shorter_than_allowed():
    ramp = np.linspace(1, 2, 30, dtype=np.float32).reshape(-1, 1, 1, 1) * np.ones((2, 15, 3), "f")
    got = batch([ramp] * 50, vary=True, crop=0.4, centre="none")[..., 0, 0, 0]
    spans = got[:, -1] - got[:, 0]
    assert got.min() >= 1 and got.max() <= 2
    assert 0.6 <= spans.min() < 0.7 and spans.max() > 0.9


def test_nothing_varies_outside_training():
    clips = random_clips(5)
    np.testing.assert_array_equal(batch(clips, noise=1, crop=0.5, scale=0.5), batch(clips))


@pytest.mark.cuda
def test_cuda_gives_the_same_batches():
    clips, settings = random_clips(5, 9), {"vary": True, "rotation": 0.5, "crop": 0.3}
    on_gpu = batch(clips, [3, 1], device="cuda", **settings)
    np.testing.assert_allclose(on_gpu, batch(clips, [3, 1], **settings), atol=1e-5)
