import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geombench.core.errors import InputError
from geombench.data.description import load_description
from geombench.data.protocols import Protocol, cut_split
from geombench.data.readers import ntu
from geombench.data.sources import Location


@pytest.fixture(scope="module")
def ntu_files(real_data):
    with gzip.open(real_data / "ntu-lists/ntu120_usable_names.txt.gz", "rt") as names:
        return [Location(f"{name}.skeleton") for name in names.read().split()]


@pytest.mark.parametrize(
    ("dataset", "sizes"),
    [
        ("ntu60", {"xsub": (7319, 3028), "xview": (6889, 3458)}),
        ("ntu120", {"xsub": (13072, 11660), "xset": (11864, 12868)}),
        ("ntu60-all", {"xsub": (40091, 16487), "xview": (37646, 18932)}),
        ("ntu120-all", {"xsub": (63026, 50919), "xset": (54468, 59477)}),
    ],
)
def test_ntus_names_give_the_official_sizes(ntu_files, dataset, sizes):
    listing = ntu.list_clips(load_description(dataset), ntu_files)
    values = np.array([entry.values for entry in listing.entries])
    columns = dict(zip(listing.columns, values.T, strict=True))
    assert list(listing.description.protocols) == list(sizes)
    for name, protocol in listing.description.protocols.items():
        train, validation, test = protocol.masks(columns, 1)
        assert (train.sum(), test.sum()) == sizes[name] == protocol.official_sizes[0]
        assert 0.18 < validation.sum() / train.sum() < 0.23
        groups = columns["setup" if name == "xset" else "performer"]
        assert set(groups[validation]) == set(protocol.validation[0])
        assert not set(groups[validation]) & set(groups[train & ~validation])


def test_the_authors_lists_are_read(real_data):
    folder = real_data / "ntu-lists"
    ntu60 = ntu.read_leave_out(folder / "NTU_RGBD_samples_with_missing_skeletons.txt")
    ntu120 = ntu.read_leave_out(folder / "NTU_RGBD120_samples_with_missing_skeletons.txt")
    assert (len(ntu60), len(ntu120)) == (302, 535)
    assert ntu60 == {name for name in ntu120 if name < "S018"}


@given(st.lists(st.integers(10, 30), min_size=8, max_size=25), st.integers(2, 4))
def test_grouped_folds_test_each_clip_once_and_never_part_a_group(sizes, folds):
    subjects = np.repeat(np.arange(len(sizes)), sizes).astype(str)
    protocol, tested = Protocol(by="subject", folds=folds), []
    for fold in range(1, folds + 1):
        final = cut_split("p", protocol, {"subject": subjects}, fold, final=True)
        search = cut_split("p", protocol, {"subject": subjects}, fold, final=False)
        assert sorted([*search.train, *search.evaluate]) == final.train.tolist()
        parts = [set(subjects[part]) for part in (search.train, search.evaluate, final.evaluate)]
        assert sum(map(len, parts)) == len(sizes)
        assert abs(len(final.evaluate) - len(subjects) / folds) <= max(sizes)
        tested += final.evaluate.tolist()
    assert sorted(tested) == list(range(len(subjects)))


def test_a_ready_made_split_needs_a_group_to_cut_validation_by():
    columns = {"split": np.repeat(["train", "test"], 20), "who": np.arange(40).astype(str)}
    with pytest.raises(InputError, match=r"trains on one split only.*set its `group`"):
        cut_split("p", Protocol(by="split", test="Test"), columns, 1, final=False)
    split = cut_split("p", Protocol(by="split", test="Test", group="who"), columns, 1, final=False)
    assert (len(split.train), len(split.evaluate), split.train.max() < 20) == (16, 4, True)
