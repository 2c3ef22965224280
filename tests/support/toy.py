"""Sweeps of the toy model. On the tiny dataset an epoch is one step."""

from pathlib import Path

import yaml

TOY = f"{Path(__file__).with_name('toy_model.py')}:Toy"


def write_sweep(folder, rows=None, name="toy", **settings):
    """`rows` maps a name to its settings; a row is the toy unless it says otherwise."""
    models = {
        row: given if {"from", "fuse", "ensemble"} & set(given) else {"model": TOY, **given}
        for row, given in (rows or {"toy": {}}).items()
    }
    path = folder / f"{name}.yaml"
    content = {"dataset": "demo", "trials": 3, "seeds": 2, **settings, "models": models}
    path.write_text(yaml.safe_dump(content, sort_keys=False))
    return path
