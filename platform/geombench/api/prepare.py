"""Turn raw files into a dataset in the home."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from geombench.core.bundled import bundled_files, find_file
from geombench.core.errors import InputError
from geombench.core.home import Home, open_home
from geombench.core.records import Frozen
from geombench.data.dataset import SplitSizes
from geombench.data.description import DatasetDescription, load_description
from geombench.data.listing import Listing
from geombench.data.preparing import Receipt, ShardTask, finish, make_shard, plan_shards
from geombench.data.readers import list_clips, ntu
from geombench.data.sources import OpenFiles, Skipped

WORTH_ACTORS_SECONDS = 20
"""Ray and its actors take several seconds to start, so less work than this stays in-process."""


class Prepared(Frozen):
    dataset: str
    title: str
    clips: int
    fingerprint: str
    splits: tuple[SplitSizes, ...]
    skipped: tuple[Skipped, ...]
    """The files that could not be used."""
    notes: tuple[str, ...]


def prepare(
    dataset: str | Path,
    source: str | Path | Iterable[str | Path] = (),
    *,
    home: Home | str | Path | None = None,
    skip_list: str | Path | None = None,
    workers: int | None = None,
    address: str | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> Prepared:
    """Read, clean and store the clips of a built-in dataset or of one described in a YAML file.

    `source` is one or more folders, zips or files. `skip_list` is NTU's list of clips to leave out,
    which is otherwise fetched. `workers` is the number of Ray actors: 0 works in this process, and
    None uses actors given an `address` or a large input. `progress` gets clips done and in all.
    An interrupted run continues where it stopped; until it ends, an earlier dataset stays in use.
    """
    if workers is not None and (workers < 0 or (workers == 0 and address)):
        raise InputError("workers must be 1 or more, or 0 to work in this process with no address")
    home, files = open_home(home), OpenFiles()
    paths = [source] if isinstance(source, str | Path) else source
    sources = [Path(os.path.normpath(Path(path).expanduser().absolute())) for path in paths]
    description = _load(dataset)
    if skip_list is not None and description.format != "ntu":
        raise InputError(f"a skip list is for NTU's clips, and {description.name} has none")
    left_out = None if skip_list is None else ntu.read_leave_out(skip_list)

    listing = list_clips(description, find_file("datasets", dataset), sources, files)
    _leave_out(listing, left_out)
    tasks = plan_shards(listing)
    with ExitStack() as stack:
        made: Iterable[tuple[ShardTask, Receipt]]
        if _suits_actors(listing, workers, address):
            from geombench.distributed.preparing import make_shards
            from geombench.distributed.runtime import connect

            stack.enter_context(connect(address))
            made = stack.enter_context(closing(make_shards(home, tasks, workers)))
        else:
            made = ((task, make_shard(home, task, files)) for task in tasks)
        receipts = _collect(made, tasks, progress or (lambda *_: None))
    manifest = finish(home, listing, tasks, receipts)
    return Prepared(
        dataset=description.name,
        title=manifest.description.title,
        clips=manifest.clips,
        fingerprint=manifest.fingerprint,
        splits=manifest.splits,
        skipped=manifest.skipped,
        notes=manifest.notes,
    )


def _load(dataset: str | Path) -> DatasetDescription:
    description = load_description(dataset)
    built_in = bundled_files("datasets").get(description.name)
    if built_in and description != load_description(built_in):
        raise InputError(
            f"{dataset}: {description.name!r} is the name of a built-in dataset, which this would "
            "replace; add a `name` of its own"
        )
    return description


def _leave_out(listing: Listing, names: frozenset[str] | None) -> None:
    # The authors of the .pkl and .npz files have already applied the list.
    if names is None and listing.kind == "ntu" and not listing.description.generated:
        names = ntu.fetch_leave_out()
        if names is None:
            listing.notes.append(
                "NTU's list of clips with missing skeletons could not be fetched, so none was "
                f"left out. Download {ntu.LEAVE_OUT_URL} and prepare again with --skip-list FILE."
            )
    if names:
        count = len(names.intersection(entry.name for entry in listing.entries))
        listing.entries = [entry for entry in listing.entries if entry.name not in names]
        listing.notes.append(f"Clips left out because the leave-out list names them: {count:,}.")
        if not listing.entries:
            raise InputError("every clip in the source is on the leave-out list")


def _suits_actors(listing: Listing, workers: int | None, address: str | None) -> bool:
    if listing.kind in ("pyskl", "ctrgcn"):
        if workers or address:
            listing.notes.append(
                "A .pkl or .npz file is read from start to end, so by one process."
            )
        return False
    if workers is not None or address:
        return workers != 0
    return (os.cpu_count() or 1) > 1 and _estimate_seconds(listing) > WORTH_ACTORS_SECONDS


def _estimate_seconds(listing: Listing) -> float:
    """For one core, from rough rates in bytes a second."""
    seconds = 0.0
    for entry in listing.entries:
        path, member, size, _ = entry.location
        is_fast = listing.kind == "ntu" or path.endswith(".npy")
        seconds += size / ((250e6 if member else 600e6) if is_fast else 30e6)
    return seconds


def _collect(
    made: Iterable[tuple[ShardTask, Receipt]],
    tasks: Sequence[ShardTask],
    progress: Callable[[int, int], None],
) -> list[Receipt]:
    receipts, done, total = {}, 0, sum(len(task.clips) for task in tasks)
    progress(done, total)
    for task, receipt in made:
        receipts[task.key] = receipt
        done += len(task.clips)
        progress(done, total)
    return [receipts[task.key] for task in tasks]
