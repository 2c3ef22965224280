"""An own model that is quick to train, and slow or faulty on request."""

import os
import time
from pathlib import Path
from typing import Literal

import torch
from torch import nn

from geombench import Model, Range, Recipe


class ToyRecipe(Recipe):
    frames: int = 4
    epochs: int = 4
    lr: float = 0.02
    rotation: float = 0.1
    width: int = 8
    pause: float = 0
    """Seconds that each training step sleeps."""
    fault: Literal["none", "nan", "crash", "exit", "memory"] = "none"
    log: str = ""
    """A file that gets a line for each training step."""


class Toy(Model[ToyRecipe]):
    citation = "none"
    gpu_share = 0.5
    search_space = {"lr": Range(low=1e-4, high=0.1, log=True), "width": (4, 8, 16)}

    def build(self):
        inputs, width = self.recipe.frames * 6 * len(self.skeleton.joints), self.recipe.width
        self.layers = nn.Sequential(
            nn.Flatten(), nn.Linear(inputs, width), nn.Dropout(0.1), nn.Linear(width, self.classes)
        )

    def forward(self, clips):
        return self.layers(clips)

    def loss(self, encoded, labels):
        recipe = self.recipe
        time.sleep(recipe.pause)
        if recipe.log:
            with Path(recipe.log).open("a") as log:
                print(os.getpid(), recipe.lr, file=log)
        if recipe.fault == "crash":
            raise KeyError("broken on request")
        if recipe.fault == "memory":
            raise torch.OutOfMemoryError("out of memory on request")
        if recipe.fault == "exit":
            os._exit(1)
        return super().loss(encoded, labels) * (float("nan") if recipe.fault == "nan" else 1)
