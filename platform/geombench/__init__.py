"""Tune and benchmark two-person skeleton interaction recognition."""

import importlib
from typing import TYPE_CHECKING

__version__ = "0.1.0"

# Loaded on first use, so that `import geombench` pays for neither torch nor Ray.
_PUBLIC = {
    "EncodingModel": "models.contract",
    "GeomNet": "models.geomnet",
    "InputError": "core.errors",
    "Model": "models.contract",
    "Range": "models.recipe",
    "Recipe": "models.recipe",
    "WorkError": "core.errors",
    "export": "api.predict",
    "leaderboard": "api.leaderboard",
    "load_predictor": "api.predict",
    "prepare": "api.prepare",
    "publish": "api.publish",
    "read_clip": "data.readers",
    "report": "api.report",
    "run_trial": "api.trial",
    "status": "api.status",
    "sweep": "api.sweep",
}

__all__ = list(_PUBLIC)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _PUBLIC:
            raise AttributeError(f"module 'geombench' has no attribute {name!r}")
        return getattr(importlib.import_module(f"geombench.{_PUBLIC[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
