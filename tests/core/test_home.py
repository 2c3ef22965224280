import pytest

from geombench.core.errors import InputError, StorageError
from geombench.core.home import Home, open_home
from geombench.core.records import DamagedRecordError, Record, digest, seal, writer_stamp


class Note(Record):
    text: str


def test_keys_are_written_listed_and_deleted(tmp_path):
    home = Home(tmp_path / "a new home")
    for key in ("a/b/ü.gz", "a/c", "d"):
        home.write(key, key.encode())
    assert home.list("a") == ["a/b/ü.gz", "a/c"]
    assert home.folders("a") == ["b"]
    assert home.read("a/b/ü.gz") == home.local_path("a/b/ü.gz").read_bytes() == "a/b/ü.gz".encode()
    home.delete("a")
    home.delete("a")
    assert home.list("a") == []
    with pytest.raises(FileNotFoundError):
        home.read("a/c")


def test_a_failed_write_keeps_the_old_content_and_leaves_no_litter(tmp_path):
    home = Home(tmp_path)
    home.write("key", b"old")
    with pytest.raises(TypeError):
        home.write("key", object())
    assert [path.name for path in tmp_path.iterdir()] == ["key"]
    assert home.read("key") == b"old"


def test_a_home_that_cannot_be_written_is_a_storage_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StorageError, match="cannot write file/key"):
        Home(tmp_path).write("file/key", b"")


def test_the_home_comes_from_the_argument_then_the_environment(tmp_path, monkeypatch):
    monkeypatch.setenv("GEOMBENCH_HOME", str(tmp_path / "env"))
    assert open_home().uri == str(tmp_path / "env")
    assert open_home(f"file://{tmp_path}").uri == str(tmp_path)


@pytest.mark.parametrize(
    "uri", ["s3://key:hunter2@bucket/home", "s3://key:hun/ter2@bucket", "ftp://x"]
)
def test_unsafe_or_unknown_addresses_are_refused_without_echoing_secrets(uri):
    with pytest.raises(InputError) as refusal:
        Home(uri)
    assert "ter2" not in str(refusal.value)


def test_every_truncation_of_a_record_is_noticed_and_left_out(tmp_path):
    home = Home(tmp_path)
    Note(text="whole").save(home, "whole")
    content = home.read("whole")
    for length in range(len(content)):
        home.write("cut", content[:length])
        with pytest.raises(DamagedRecordError):
            Note.load(home, "cut")
    assert Note.load_all(home, ["cut", "missing", "whole"]) == [Note(text="whole")]


def test_a_record_from_a_newer_release_is_refused_not_skipped(tmp_path):
    home = Home(tmp_path)
    home.write("note", seal(b'{"text": ""}', Note.FORMAT_VERSION + 1))
    with pytest.raises(InputError, match="newer geombench"):
        Note.load_all(home, ["note"])


def test_digests_ignore_key_order_and_stamps_are_unique():
    assert digest({"a": 1, "b": 2}) == digest({"b": 2, "a": 1}) != digest({"a": 2, "b": 1})
    assert len({writer_stamp() for _ in range(1000)}) == 1000
