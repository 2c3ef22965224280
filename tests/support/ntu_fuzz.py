"""Damages NTU text at random, and holds the compiled scanner to a reader built on `float`.

Run as a script, the text ends at a page that may not be read, so a read past it is fatal.
"""

import ctypes
import mmap
import random
import re
import sys

import numpy as np

from geombench.data.generated import format_ntu
from geombench.data.limits import MAX_BODIES, MAX_FRAMES, MAX_METRES
from geombench.data.readers import ntu_text
from geombench.data.sources import UnreadableError

PIECES = [
    *(bytes([byte]) for byte in b" \t\r\n\0\xff-+.eE0179nN,_"),
    *(b"nan", b"inf", b"1e400", b"e-5", b"9" * 25, b"0" * 70, b" " * 64, b"\n25\n"),
]


def read_slowly(content):
    """The poses, or None if the text is malformed."""
    lines = (re.findall(rb"[^ \t]+", line) for line in re.split(rb"[\r\n]", content))
    lines, poses = filter(None, lines), []

    def fields(count):
        row = next(lines, [])
        if len(row) != count:
            raise ValueError
        return row

    def whole(word, low, high):
        if not (word.isdigit() and len(word) < 20 and low <= int(word) <= high):
            raise ValueError
        return int(word)

    def real(word):
        if not re.fullmatch(rb"[-+.\deEnNaA]+", word) or abs(float(word)) > MAX_METRES:
            raise ValueError
        if re.search(rb"[eE][-+]?\d{10}", word):
            raise ValueError
        return float(word)

    try:
        for _ in range(whole(fields(1)[0], 0, MAX_FRAMES)):
            for _ in range(whole(fields(1)[0], 0, MAX_BODIES)):
                whole(fields(10)[0], 0, 10**19)
                joints = range(whole(fields(1)[0], 25, 25))
                poses.append([[real(word) for word in fields(12)[:3]] for _ in joints])
    except ValueError:
        return None
    poses = np.array(poses, dtype=np.float32).reshape(-1, 25, 3)
    return None if next(lines, None) else np.where(np.isnan(poses).any(-1)[..., None], 0, poses)


def damage(content, chance):
    starts = [0, *(match.end() for match in re.finditer(b"\n", content))]
    for _ in range(chance.randint(1, 3)):
        at = chance.choice(starts) + chance.choice([chance.randrange(35), chance.randrange(130)])
        match chance.randrange(8):
            case 0:
                content = content[: chance.choice([at, len(content) - chance.randrange(130)])]
            case 1:
                content = content[:at] + content[at + chance.choice([1, 1, 2, 9, 120]) :]
            case _:
                content = content[:at] + chance.choice(PIECES) + content[at + chance.randrange(2) :]
    return content


def fuzz(rounds):
    """How many damaged texts were still well-formed."""
    chance, accepted = random.Random(0), 0
    poses = np.random.default_rng(0).normal(0, 1, (2, 25, 3)) * [1, 1e-4, 3]
    original = format_ntu([[(72057594037931101, poses[0])], [], [(5, poses[1])]]).encode()
    for _ in range(rounds):
        content = damage(original, chance)
        expected = read_slowly(content)
        try:
            found = ntu_text.scan(content)[0]
        except UnreadableError:
            assert expected is None, content
        else:
            assert expected is not None and np.array_equal(found, expected), content
            accepted += 1
    return accepted


def before_a_guard_page(scan):
    size = 16 * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), dtype=np.uint8)
    guard = ctypes.c_void_p(memory.ctypes.data + size)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0

    def guarded(text, *rest):
        placed = memory[size - len(text) : size]
        placed[:] = text
        return scan(placed, *rest)

    return guarded


if __name__ == "__main__":
    ntu_text._scan = before_a_guard_page(ntu_text._scan)
    print(fuzz(int(sys.argv[1])))
