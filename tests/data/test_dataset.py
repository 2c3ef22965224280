import pickle

import numpy as np
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from geombench.api.prepare import prepare
from geombench.core.errors import InputError
from geombench.data import shards
from geombench.data.dataset import list_datasets, open_dataset
from geombench.data.readers import read_clip


@pytest.fixture
def dataset(home, tiny_files):
    prepare("demo", tiny_files[0].parent, home=home)
    return open_dataset(home, "demo")


def test_clips_are_gathered_across_shards_in_the_order_asked(dataset, tiny_files):
    order = [47, 0, 32, 31, 0]
    expected = [read_clip(tiny_files[index]) for index in order]
    assert len(dataset.manifest.shards) == 2
    assert dataset.names == tuple(file.stem for file in tiny_files)
    assert dataset.lengths[order].tolist() == [len(clip) for clip in expected]
    assert_array_equal(dataset.gather(order), np.concatenate(expected))
    assert dataset.gather([]).shape == (0, 2, 25, 3)


def test_coordinates_are_mapped_and_not_copied(dataset, home):
    before = pa.total_allocated_bytes()
    numbers = shards.map_shard(home, dataset.manifest.shards[0])
    assert pa.total_allocated_bytes() - before < numbers.nbytes / 10
    assert not numbers.flags.owndata and not numbers.flags.writeable
    clip = dataset.gather([3])
    assert len(pickle.dumps(dataset)) < 10_000
    assert_array_equal(pickle.loads(pickle.dumps(dataset)).gather([3]), clip)


def test_only_a_final_split_touches_the_test_clips(dataset):
    search, final = (dataset.split(None, None, final=final) for final in (False, True))
    assert (search.protocol, search.fold) == ("xsub", 1)
    assert (set(search.groups), set(final.groups)) == ({"2"}, {"3", "6"})
    assert sorted([*search.train, *search.evaluate]) == final.train.tolist()
    assert sorted([*final.train, *final.evaluate]) == list(range(48))
    assert dataset.has_official_sizes("xsub") is None


@pytest.mark.parametrize(
    ("protocol", "fold", "message"),
    [("xsubj", 1, "did you mean 'xsub'"), ("3fold", 0, "from 1 to 3"), (None, 2, "has no folds")],
)
def test_an_unknown_split(dataset, protocol, fold, message):
    with pytest.raises(InputError, match=message):
        dataset.split(protocol, fold, final=False)


def test_a_dataset_that_is_not_there(dataset, home):
    assert [each.name for each in list_datasets(home)] == ["demo"]
    with pytest.raises(InputError, match="geombench prepare sbu --source"):
        open_dataset(home, "sbu")
    with pytest.raises(InputError, match="did you mean 'demo'"):
        open_dataset(home, "dmeo")


def test_a_damaged_shard_is_refused_and_preparing_mends_it(dataset, home, tiny_files):
    key = dataset.manifest.shards[1]
    whole = home.read(key)
    home.write(key, whole[:5000] + b"\x7f" * 4 + whole[5004:])
    with pytest.raises(InputError, match="is damaged; prepare the dataset again"):
        dataset.gather([0])
    prepare("demo", tiny_files[0].parent, home=home)
    assert home.read(key) == whole


def test_a_newer_shard_is_refused(dataset, monkeypatch):
    monkeypatch.setattr(shards, "FORMAT_VERSION", shards.FORMAT_VERSION - 1)
    with pytest.raises(InputError, match="newer geombench"):
        dataset.gather([0])
