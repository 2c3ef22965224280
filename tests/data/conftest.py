import pytest

from geombench.core.home import Home
from geombench.data.readers import ntu
from support.datasets import write_tiny


@pytest.fixture(autouse=True)
def never_fetch(monkeypatch):
    monkeypatch.setattr(ntu, "LEAVE_OUT_URL", "file:///no/such/list.txt")


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")


@pytest.fixture(scope="session")
def tiny_files(tmp_path_factory):
    """Shared, so a test that changes them takes `clips`."""
    return sorted(write_tiny(tmp_path_factory.mktemp("tiny")))


@pytest.fixture
def clips(tmp_path, tiny_files):
    """A folder of the test's own with the tiny set, and nothing that marks it as generated."""
    folder = tmp_path / "clips"
    folder.mkdir()
    for file in tiny_files:
        (folder / file.name).write_bytes(file.read_bytes())
    return folder
