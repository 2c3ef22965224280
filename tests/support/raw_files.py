"""Clips in the formats that users bring."""

import zipfile

import numpy as np

from geombench.data.generated import generate_clip

RESAVED = {
    "as written": lambda text: text,
    "LF": lambda text: text.replace("\r\n", "\n"),
    "CR": lambda text: text.replace("\r\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "trailing spaces": lambda text: text.replace("\r\n", " \t \r\n"),
    "indented": lambda text: text.replace("\r\n", "\r\n  "),
    "blank lines": lambda text: "\r\n" + text.replace("\r\n", "\r\n\r\n \r\n"),
    "tabs": lambda text: text.replace(" ", "\t").replace(",", "\t"),
    "wide gaps": lambda text: text.replace(" ", " " * 70).replace(",", ",\t "),
    "no last line end": lambda text: text.rstrip(),
}


def two_people(frames=14, seed=0):
    """(frames, 2, 25, 3), to the millimetre, so that text holds it exactly."""
    return generate_clip(50, 1, frames, np.random.default_rng(seed)).round(3)


def sbu_text(metres, numbers=None):
    """An SBU file of (frames, 2, 15, 3), by the formulas in the dataset's README."""
    x, y, z = np.moveaxis(metres * 1000, -1, 0)
    stored = np.stack([(1280 - x) / 2560, (960 - y) / 1920, z / 1280], -1).reshape(len(metres), -1)
    rows = zip(numbers or range(1, len(metres) + 1), stored.tolist(), strict=True)
    return "".join(",".join(map(str, [number, *row])) + "\r\n" for number, row in rows)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_zip(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def all_clips(dataset):
    return [dataset.gather([index]) for index in range(len(dataset))]
