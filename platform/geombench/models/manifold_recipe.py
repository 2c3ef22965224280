"""How SPDNet, GrNet and LieNet are trained, which their authors did alike."""

from typing import Annotated, Any, Literal

import geoopt
from pydantic import Field
from torch import nn

from geombench.models.recipe import Params, Recipe

SHARED = Recipe.model_fields


class ManifoldRecipe(Recipe):
    epochs: Annotated[int, SHARED["epochs"]] = 500
    batch_size: Annotated[int, SHARED["batch_size"]] = 30
    optimizer: Annotated[Literal["adam", "sgd", "nesterov", "rmsprop"], SHARED["optimizer"]] = "sgd"
    lr: float = Field(0.01, gt=0, description="learning rate of unconstrained weights")


class ConstrainedRecipe(ManifoldRecipe):
    manifold_lr: float = Field(0.01, gt=0, description="learning rate of weights on manifolds")

    def groups_of(self, model: nn.Module) -> list[dict[str, Any]]:
        free = [w for w in model.parameters() if not isinstance(w, geoopt.ManifoldParameter)]
        bound = [w for w in model.parameters() if isinstance(w, geoopt.ManifoldParameter)]
        return [{"params": free}, {"params": bound, "lr": self.manifold_lr}]


SHORT_TRAINING: Params = {
    "optimizer": "adam",
    "schedule": "cosine",
    "swap_people": True,
    "mirror": True,
}
"""What their recipes for small datasets share."""
