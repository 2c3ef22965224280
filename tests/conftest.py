import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("no CUDA device")


@pytest.fixture(scope="session")
def real_data():
    """The folder that holds `sbu/` and `ntu-lists/`, which the project may not ship."""
    folder = os.environ.get("GEOMBENCH_TEST_DATA")
    if not folder:
        pytest.skip("set GEOMBENCH_TEST_DATA to a folder with the SBU set and NTU's name lists")
    return Path(folder).resolve()
