"""Who the two people of an NTU clip are."""

import numpy as np
from numpy.testing import assert_array_equal

from geombench.data.generated import format_ntu
from geombench.data.readers.ntu_text import parse
from support.raw_files import two_people

FRAMES = 40
STANDING = two_people()[0, 0]
STANDING = (STANDING - STANDING.mean(0)) * [0.5, 1, 1] + [0, 0, 3]
NOBODY = np.zeros((FRAMES, 25, 3))


def walking(metres):
    return (STANDING + np.linspace(0, metres, FRAMES)[:, None, None] * [1, 0, 0]).round(3)


ACTIVE, CALM, STILL = walking(3), walking(1), walking(0)
TABLE = (walking(5) * [4, 0.2, 1]).round(3)


def read(*tracks, shuffle=False):
    """Each track is an id, its poses and the frames in which it is seen."""
    frames = [[(n, poses[t]) for n, poses, seen in tracks if t in seen] for t in range(FRAMES)]
    frames = [bodies[::-1] if shuffle and t % 3 else bodies for t, bodies in enumerate(frames)]
    return parse(format_ntu(frames).encode())


def assert_people(clip, first, second, frames=slice(None)):
    assert_array_equal(clip, np.stack([first, second], axis=1)[frames].astype(np.float32))


def only(poses, frames):
    return poses * np.isin(np.arange(FRAMES), frames)[:, None, None]


ALWAYS = range(FRAMES)


def test_ids_that_collide_as_floats_follow_their_bodies_around_the_list():
    first, second = 72057594037931104, 72057594037931108
    assert float(first) == float(second)
    assert_people(read((first, CALM, ALWAYS), (second, ACTIVE, ALWAYS), shuffle=True), ACTIVE, CALM)


def test_two_bodies_with_one_id_stay_two():
    assert_people(read((0, CALM, ALWAYS), (0, ACTIVE, ALWAYS)), ACTIVE, CALM)


def test_a_person_seen_in_few_frames_is_zero_in_the_rest():
    clip = read((1, ACTIVE, ALWAYS), (2, CALM, range(5, 17)))
    assert_people(clip, ACTIVE, only(CALM, range(5, 17)))


def test_a_flicker_of_eleven_frames_is_dropped():
    assert_people(read((1, CALM, ALWAYS), (2, ACTIVE, range(5, 16))), CALM, NOBODY)


def test_a_clip_of_eleven_frames_keeps_both_people():
    assert_people(read((1, CALM, range(11)), (2, ACTIVE, range(11))), ACTIVE, CALM, slice(11))


def test_a_wide_ghost_is_dropped_however_much_it_moves():
    assert_people(read((1, TABLE, ALWAYS), (2, CALM, ALWAYS)), CALM, NOBODY)


def test_a_wide_body_stays_if_there_is_no_other():
    assert_people(read((1, TABLE, ALWAYS)), TABLE, NOBODY)


def test_an_untracked_joint_makes_no_one_wide_or_active():
    aside = (CALM + np.array([2, 0, 0])).round(3)
    aside[:, 19] = 0
    assert_people(read((1, aside, ALWAYS), (2, ACTIVE, ALWAYS)), ACTIVE, aside)


def test_of_three_bodies_the_stillest_is_dropped():
    assert_people(read((1, STILL, ALWAYS), (2, CALM, ALWAYS), (3, ACTIVE, ALWAYS)), ACTIVE, CALM)


def test_a_person_who_comes_back_under_a_new_id_is_joined_up():
    clip = read((1, ACTIVE, ALWAYS), (2, CALM, range(15)), (3, CALM, range(20, 40)))
    assert_people(clip, ACTIVE, only(CALM, [*range(15), *range(20, 40)]))


def test_frames_with_nobody_are_removed():
    seen = [*range(3, 20), *range(25, 38)]
    assert_people(read((1, CALM, seen), (2, NOBODY, range(22))), CALM, NOBODY, seen)
