"""A user's own model: its file and helpers are captured once, and always run from that copy."""

import ast
import importlib
import importlib.util
import sys
import tempfile
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from geombench.core.errors import InputError, unknown
from geombench.core.home import Home
from geombench.core.records import Frozen, Record, digest
from geombench.models.registry import ModelClass, builtin_model, is_model

MAX_SOURCE_BYTES = 20_000_000
ENTRY_MODULE = "geombench_own_model"


class Source(Record):
    """Python files by their path from the model's folder."""

    files: dict[str, str]

    @classmethod
    def capture(cls, entry: Path) -> Self:
        """The file and every module beside it that it imports, at any remove."""
        files: dict[str, str] = {}
        pending, size = [entry], 0
        while pending:
            path = pending.pop()
            name = path.relative_to(entry.parent).as_posix()
            if name in files:
                continue
            try:
                size += path.stat().st_size
                if size > MAX_SOURCE_BYTES:
                    raise InputError(f"{entry}: its source is over {MAX_SOURCE_BYTES:,} bytes")
                files[name] = importlib.util.decode_source(path.read_bytes())
                tree = ast.parse(files[name])
            except OSError as error:
                raise InputError(f"{path}: {error.strerror}") from error
            except (SyntaxError, UnicodeDecodeError) as error:
                raise InputError(f"{path}: {error}") from error
            pending += _imported_files(tree, Path(name).parent.parts, entry.parent)
        return cls(files=files)

    @property
    def digest(self) -> str:
        return digest(self.files)

    def load_class(self, reference: str) -> ModelClass:
        """Run the source, and return the class that `file.py:Class` names."""
        file, _, class_name = reference.rpartition(":")
        folder = _activate(self)
        module_name = f"{ENTRY_MODULE}_{Path(file).stem}"
        if module_name not in sys.modules:
            _run(folder / file, module_name, folder)
        members = vars(sys.modules[module_name])
        if class_name not in members:
            classes = [name for name, value in members.items() if isinstance(value, type)]
            raise InputError(f"{file}: {unknown('class', class_name, classes)}")
        found = members[class_name]
        if not is_model(found):
            raise InputError(f"{file}: {class_name} must be a subclass of geombench.Model")
        return found


class ModelReference(Frozen):
    """A built-in model's name, or `file.py:Class` with the digest of its source in the home."""

    name: str
    source: str | None = None

    @classmethod
    def register(cls, home: Home, text: str, folder: Path = Path()) -> Self:
        """Read what a user typed. An own model's file is looked for from `folder`."""
        file, colon, class_name = text.rpartition(":")
        if not colon:
            if text.endswith(".py"):
                raise InputError(f"{text}: name the class too, as in {text}:MyModel")
            return cls(name=builtin_model(text).name)
        path = folder / Path(file).expanduser()
        source = Source.capture(path)
        reference = cls(name=f"{path.name}:{class_name}", source=source.digest)
        source.load_class(reference.name)
        source.save(home, reference._key)
        return reference

    def stored_source(self, home: Home) -> Source | None:
        return Source.load(home, self._key) if self.source else None

    def load(self, home: Home) -> ModelClass:
        return self.load_from(self.stored_source(home))

    def load_from(self, source: Source | None) -> ModelClass:
        return source.load_class(self.name) if source else builtin_model(self.name)

    @property
    def _key(self) -> str:
        return f"sources/{self.source}.json"


def _imported_files(tree: ast.AST, package: tuple[str, ...], root: Path) -> Iterator[Path]:
    """The files under `root` that the import statements of a module in `package` could mean."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names = [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) - node.level + 1] if node.level else ()
            module = node.module.split(".") if node.module else []
            names = [[*start, *module, alias.name] for alias in node.names]
        else:
            continue
        for parts in (name for name in names if name[0] != "geombench"):
            for depth in range(1, len(parts) + 1):
                stem = root.joinpath(*parts[:depth])
                yield from filter(Path.is_file, (stem / "__init__.py", stem.with_suffix(".py")))


_copies: dict[str, tempfile.TemporaryDirectory[str]] = {}


def _activate(source: Source) -> Path:
    """Make this source, and no other, importable: two models may each have a `layers.py`."""
    if source.digest not in _copies:
        copy = _copies[source.digest] = tempfile.TemporaryDirectory(prefix="geombench-model-")
        for name, text in source.files.items():
            path = Path(copy.name, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding="utf-8")
    folder = _copies[source.digest].name
    if sys.path[0] != folder:
        folders = {copy.name for copy in _copies.values()}
        sys.path[:] = [folder, *(entry for entry in sys.path if entry not in folders)]
        tops = {Path(name).parts[0].removesuffix(".py") for name in source.files}
        for name in list(sys.modules):
            if name.startswith(ENTRY_MODULE) or name.partition(".")[0] in tops:
                del sys.modules[name]
        importlib.invalidate_caches()
    return Path(folder)


def _run(path: Path, module_name: str, folder: Path) -> None:
    spec = importlib.util.spec_from_file_location(module_name, path)
    if spec is None or spec.loader is None:
        raise InputError(f"{path.name}: a model's file must end in .py")
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        del sys.modules[module_name]
        frames = traceback.extract_tb(error.__traceback__)
        own = [frame for frame in frames if Path(frame.filename).is_relative_to(folder)]
        place = f"{Path(own[-1].filename).name}, line {own[-1].lineno}" if own else path.name
        raise InputError(f"{place}: {type(error).__name__}: {error}") from error
