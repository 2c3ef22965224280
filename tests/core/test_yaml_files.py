import pytest

from geombench.core.errors import InputError
from geombench.core.yaml_files import YamlFile, parse_value


def read(tmp_path, content):
    path = tmp_path / "file.yaml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return YamlFile(path).data


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-4", 1e-4),
        ("3E2", 300.0),
        (".5", 0.5),
        ("010", 10),
        ("1_000", 1000),
        ("False", False),
        ("1:30", "1:30"),
        ("2027-01-02", "2027-01-02"),
        ("5fold", "5fold"),
        ("[1, 2e0]", [1, 2.0]),
    ],
)
def test_values_read_as_people_mean_them(text, value):
    assert parse_value(text) == value
    assert type(parse_value(text)) is type(value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_windows_files_read_like_clean_ones(tmp_path, encoding):
    assert read(tmp_path, "a:\r\n  é:\xa01  \r\n\r\n".encode(encoding)) == {"a": {"é": 1}}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: 1\nb: 2\na: 3", "line 3: 'a' is given twice"),
        ("a:\n\tb: 1", "line 2.*spaces, not tabs"),
        ("", "key: value"),
        ("a: é".encode("latin-1"), "UTF-8"),
        ("a: !!python/object/apply:os.getpid []", "line 1"),
        ("a: &a [*a]", "aliases expand"),
        pytest.param("a: " + "x" * 2_000_000, "at most", id="huge"),
    ],
)
def test_faults_are_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)
