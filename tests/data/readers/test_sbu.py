import numpy as np
import pytest
from numpy.testing import assert_allclose

from geombench.api.prepare import prepare
from geombench.core.errors import InputError
from geombench.data.dataset import open_dataset
from geombench.data.description import load_description
from geombench.data.readers import read_clip
from support.raw_files import RESAVED, sbu_text, two_people, write, write_zip

METRES = two_people(4)[:, :, :15]
TEXT = sbu_text(METRES)


@pytest.mark.parametrize("resave", RESAVED.values(), ids=RESAVED)
def test_a_file_reads_as_metres_however_it_was_saved(tmp_path, resave):
    assert_allclose(
        read_clip(write(tmp_path / "skeleton_pos.txt", resave(TEXT))), METRES, atol=1e-6
    )


def test_depth_comes_from_the_third_column(tmp_path):
    clip = read_clip(write(tmp_path / "clip.txt", "1" + ",0.25,0.75,2" * 30))
    assert_allclose(clip[0, 1, 14], [0.64, -0.48, 2.56])


def test_late_and_repeated_frames_and_joints_outside_the_picture_are_kept(tmp_path):
    metres = (METRES + np.array([3, -2, 0]))[[0, 1, 1, 2]]
    clip = read_clip(write(tmp_path / "clip.txt", sbu_text(metres, [55, 56, 56, 57])))
    assert_allclose(clip, metres, atol=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (TEXT[:-300], "line 4: .*cut short"),
        (TEXT.replace("\r\n3,", "\r\n3,0.5,"), "line 3: 92 values"),
        (TEXT.replace("\r\n2,0", "\r\n2,O"), "line 2: column 2 holds 'O"),
        ("1" + ",0.5" * 60, "line 1: 61 values.*15 joints"),
        ("1" + ",1e308" * 90, "infinite"),
        ("\n", "no rows"),
    ],
    ids=range(6),
)
def test_a_bad_file_is_named_with_its_line_and_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=f"clip.txt.*{message}"):
        read_clip(write(tmp_path / "clip.txt", text))


def test_a_clip_of_another_dataset_is_refused(tmp_path):
    with pytest.raises(InputError, match="SBU clip of 15 joints, but ntu60 has 25"):
        read_clip(write(tmp_path / "clip.txt", TEXT), load_description("ntu60"))


def test_zips_with_or_without_the_pairs_folder_and_missing_classes(tmp_path, home):
    write_zip(tmp_path / "sbu/s01s02.zip", {"s01s02/08/001/skeleton_pos.txt": TEXT, "a.png": ""})
    write_zip(tmp_path / "sbu/S02S03 (1).ZIP", {"03\\002\\Skeleton_Pos.TXT": TEXT})
    write(tmp_path / "sbu/s01s03/09/001/skeleton_pos.txt", TEXT)
    write(tmp_path / "sbu/skeleton_pos.txt", TEXT)
    prepared = prepare("sbu", tmp_path / "sbu", home=home)
    dataset = open_dataset(home, "sbu")
    assert dataset.names == ("s01s02/08/001", "s02s03/03/002")
    assert dataset.labels.tolist() == [7, 2]
    assert len(prepared.skipped) == 2
    assert dataset.has_official_sizes("5fold") is False
    assert "not the official 227 and 55" in prepared.notes[-1]


def test_the_real_set_has_its_official_folds(real_data, home):
    prepared = prepare("sbu", real_data / "sbu", home=home)
    dataset = open_dataset(home, "sbu")
    assert (prepared.clips, prepared.skipped, prepared.notes) == (282, (), ())
    assert [sizes.test for sizes in prepared.splits] == [55, 52, 56, 54, 65]
    assert np.bincount(dataset.labels).tolist() == [42, 43, 40, 41, 18, 21, 39, 38]
    assert dataset.lengths.sum() == 6822
    assert dataset.has_official_sizes("5fold") is True
    for fold in range(1, 6):
        split = dataset.split(None, fold, final=False)
        assert len(set(dataset.labels[split.evaluate])) == 8
        assert not set(split.groups) & {dataset.names[index][:6] for index in split.train}
