import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from geombench.core.errors import InputError
from geombench.data.generated import format_ntu
from geombench.data.limits import MAX_TRACKS
from geombench.data.readers import read_clip
from geombench.data.readers.ntu_text import parse, scan
from support import ntu_fuzz
from support.raw_files import RESAVED, two_people, write

POSES = two_people()[:, :1]
TEXT = format_ntu([[(72057594037931101, pose)] for pose in POSES[:, 0]])
EXPECTED = np.concatenate([POSES, 0 * POSES], axis=1).astype(np.float32)


def with_line(number, line):
    lines = TEXT.split("\r\n")
    lines[number - 1] = line
    return "\r\n".join(lines)


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_the_way_a_file_was_saved_changes_nothing(tmp_path, resave):
    clip = read_clip(write(tmp_path / "A.SKELETON", resave(TEXT)))
    assert clip.dtype == np.float32
    assert_array_equal(clip, EXPECTED)


@pytest.mark.parametrize("style", ["%.7g", "%.3f", "%.2E", "%r", "%.18e", "%+.25f", "%d."])
def test_numbers_read_as_float_reads_them(style):
    random = np.random.default_rng(0)
    values = random.normal(size=(2000, 3)) * 10.0 ** random.integers(-9, 4, (2000, 3))
    words = [[style % value for value in joint] for joint in values.tolist()]
    joints = [" ".join(joint) + " 0" * 9 + "\n" for joint in words]
    bodies = ["1\n1" + " 0" * 9 + "\n25\n" + "".join(joints[at:][:25]) for at in range(0, 2000, 25)]
    poses, _, _ = scan(f"80\n{''.join(bodies)}".encode())
    assert_array_equal(poses.reshape(-1, 3), np.float32([list(map(float, j)) for j in words]))


@pytest.mark.parametrize(
    ("line", "joint"),
    [
        ("-1.25E-05 .5 3 1 1 1 1 0 0 0 0 2", (-1.25e-5, 0.5, 3)),
        ("0 0 0 NaN NaN NaN NaN 0 0 0 0 0", (0, 0, 0)),
        ("0.1 NaN 3 1 1 1 1 0 0 0 0 2", (0, 0, 0)),
    ],
)
def test_a_joint_as_a_kinect_writes_it(line, joint):
    expected = EXPECTED.copy()
    expected[0, 0, 0] = joint
    assert_array_equal(parse(with_line(5, line).encode()), expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (with_line(7, "0.21 81 0.17 3.7 1 1 1 1 0 0 0 0 2"), "line 7: .*12 fields.*found 13"),
        (with_line(7, "0.2 0.1 1 1 1 1 0 0 0 0 2"), "line 7: .*found 11 fields"),
        (with_line(7, "0,2 0,1 3,7 1 1 1 1 0 0 0 0 2"), "line 7: .*0,2"),
        (with_line(7, "1e99 0 3 1 1 1 1 0 0 0 0 2"), "line 7: .*in metres"),
        (with_line(4, "17"), "line 4: .*joints, 25, but found '17'"),
        (with_line(1, "999999999999"), "line 1: .*at most 20,000"),
        (with_line(2, "1000"), "line 2: .*at most 16"),
        (with_line(1, "13"), "line 366: expected the end of the file"),
        (with_line(1, "15"), "cut short"),
        (TEXT[:-40], "line 393: the file is cut short"),
        (TEXT.encode("utf-16"), "UTF-8"),
        ("", "empty"),
        ("2\n0\n0\n", "no frame holds a tracked body"),
        (format_ntu([[(n, POSES[0, 0])] for n in range(MAX_TRACKS + 1)]), "256 different bodies"),
    ],
    ids=lambda value: value[:25] if len(value) < 60 else "",
)
def test_a_bad_file_is_named_with_its_line_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"bad.skeleton.*{message}"):
        read_clip(write(tmp_path / "bad.skeleton", text))


def test_the_densest_file_fits_the_room_set_aside():
    body = "1" + " 0" * 9 + "\n25\n" + ("1" + " 1" * 11 + "\n") * 25
    assert len(scan(("20\n" + ("16\n" + body * 16) * 20).encode())[0]) == 320


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
def test_damaged_text_is_read_rightly_or_refused_and_never_out_of_bounds(tmp_path):
    checked = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-P", ntu_fuzz.__file__, "4000"]
    run = subprocess.run(command, env=checked, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert 400 < int(run.stdout) < 3600, "both outcomes must be common for the test to tell much"
