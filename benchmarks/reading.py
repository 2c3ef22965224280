"""Raw NTU files to clips, and to finished shards, on one core."""

import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from benchmarks.harness import Row, Settings, interleaved, relative_difference
from geombench.api.prepare import prepare
from geombench.core.home import Home
from geombench.data.dataset import open_dataset
from geombench.data.generated import write_generated_clips
from geombench.data.readers import read_clip

FRAMES = (20, 64)
"""Two bodies for this long make files of NTU's mean size, about 230 kB."""
PERFORMERS, TAKES = 40, 2

Tracks = dict[str, dict[int, np.ndarray]]


def split_every_line(path: Path) -> Tracks:
    """The peer when no `--baseline` defines `read_tracks`: poses by body id and frame."""
    rows = [line.split() for line in path.read_text().splitlines()[1:]]
    tracks: Tracks = {}
    at = frame = 0
    while at < len(rows):
        first = at + 1
        at = first + 27 * int(rows[at][0])
        for body in range(first, at, 27):
            joints = [row[:3] for row in rows[body + 2 : body + 27]]
            tracks.setdefault(rows[body][0], {})[frame] = np.float32(joints)
        frame += 1
    return tracks


def difference(clips: list[np.ndarray], peers: list[Tracks]) -> float:
    """The peer does not choose who comes first, so each person is compared with the nearer."""
    worst = 0.0
    for clip, tracks in zip(clips, peers, strict=True):
        people = np.stack([np.stack(list(track.values())) for track in tracks.values()], axis=1)
        ours, theirs = torch.from_numpy(clip), torch.from_numpy(people)
        worst = max(worst, min(relative_difference(ours, way) for way in (theirs, theirs.flip(1))))
    return worst


def reading(settings: Settings) -> Iterator[Row]:
    baseline = settings.baseline("read_tracks")
    read_tracks = baseline.read_tracks if baseline else split_every_line
    with tempfile.TemporaryDirectory() as scratch:
        folder, archive = Path(scratch, "clips"), Path(scratch, "clips.zip")
        paths = sorted(
            write_generated_clips(folder, performers=PERFORMERS, takes=TAKES, frames=FRAMES)
        )
        shutil.make_archive(str(folder), "zip", folder)
        homes = []

        def prepare_anew(source: Path) -> None:
            homes.append(Home(Path(scratch, f"home-{len(homes)}")))
            prepare("demo", source, home=homes[-1], workers=0)

        def stored(home: Home) -> list[np.ndarray]:
            dataset = open_dataset(home, "demo")
            return [dataset.gather([index]) for index in range(len(dataset))]

        def unpack() -> None:
            with zipfile.ZipFile(archive) as packed:
                for member in packed.infolist():
                    packed.read(member)

        seconds = interleaved(
            settings,
            lambda: sum(len(read_tracks(path)) for path in paths),
            lambda: sum(len(read_clip(path)) for path in paths),
            lambda: prepare_anew(folder),
            unpack,
            lambda: prepare_anew(archive),
        )
        plain, read, from_folder, unpacking, from_zip = (1e3 * s / len(paths) for s in seconds)
        kilobytes = sum(path.stat().st_size for path in paths) / len(paths) / 1e3
        expected = [read_tracks(path) for path in paths]
        for work, ours, peer, theirs, clips in (
            ("read_clip", read, "plain reader", plain, [read_clip(path) for path in paths]),
            ("prepare from a folder", from_folder, "plain reader", plain, stored(homes[-2])),
            ("prepare from a zip", from_zip, "unpacking alone", unpacking, stored(homes[-1])),
        ):
            label = f"{work}, an NTU file of {kilobytes:.0f} kB"
            apart = difference(clips, expected)
            yield Row(label, ours, theirs, peer=peer, difference=apart, tolerance=0)


BENCHMARKS = {"reading": reading}
