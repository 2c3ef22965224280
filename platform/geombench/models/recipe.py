"""The hyperparameters that all models share, and the ranges that a sweep draws them from."""

import math
from typing import Any, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from geombench.core.records import Frozen
from geombench.data.preprocessing import Preprocessing

Value = bool | int | float | str
Params = dict[str, Value]
Schedule = Literal["constant", "cosine", "steps"]
OptimizerName = Literal["adam", "sgd", "nesterov", "rmsprop"]


class Recipe(Preprocessing):
    """A model subclasses this to add its own hyperparameters. Every one is a plain value."""

    model_config = ConfigDict(allow_inf_nan=False, validate_default=True)

    epochs: int = Field(30, ge=1, description="passes over the training clips")
    batch_size: int = Field(32, ge=1, description="most clips in a step")
    optimizer: OptimizerName = Field(
        "adam", description="Riemannian where a weight lies on a manifold"
    )
    lr: float = Field(1e-3, gt=0, description="learning rate")
    weight_decay: float = Field(0, ge=0, description="L2 penalty on unconstrained weights")
    schedule: Schedule = Field("constant", description="how the learning rate falls")
    warmup: float = Field(0, ge=0, lt=1, description="share of training spent raising the rate")
    clip_norm: float = Field(0, ge=0, description="largest gradient norm; 0 sets no limit")
    label_smoothing: float = Field(0, ge=0, lt=1, description="share of the target spread evenly")
    average_weights: float = Field(
        0, ge=0, le=1, description="last share of the epochs whose weights are averaged"
    )
    average_flips: bool = Field(
        False, description="score each clip in every swap and mirror that training uses"
    )
    precision: Literal["float32", "bfloat16"] = Field(
        "float32", description="bfloat16 runs the model under autocast"
    )

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        """A subclass that only changes a default keeps that parameter's bounds and meaning."""
        for base in cls.__bases__:
            for name, inherited in getattr(base, "model_fields", {}).items():
                field = cls.model_fields[name]
                field.metadata = field.metadata or inherited.metadata
                field.description = field.description or inherited.description
        cls.model_rebuild(force=True)


class Range(Frozen):
    """Numbers from `low` to `high`, both included: whole ones if the parameter is whole."""

    low: int | float
    high: int | float
    step: int | float | None = Field(None, gt=0)
    log: bool = False

    @model_validator(mode="after")
    def _is_drawable(self) -> Self:
        if self.low > self.high:
            raise ValueError(f"low ({self.low}) is above high ({self.high})")
        if self.log and (self.low <= 0 or self.step is not None):
            raise ValueError("a log range needs low above 0, and no step")
        steps = (self.high - self.low) / self.step if self.step else 0
        if not math.isclose(steps, round(steps), abs_tol=1e-9):
            raise ValueError(f"steps of {self.step} from {self.low} do not reach {self.high}")
        return self

    def __str__(self) -> str:
        how = ", log" if self.log else f", step {self.step:g}" if self.step else ""
        return f"{self.low:g} to {self.high:g}{how}"


Space = dict[str, Range | tuple[Value, ...]]
"""For each searched parameter, a range or its choices."""


def space_size(space: Space, params: Params) -> float:
    """How many configurations there are. `params` tells which parameters are whole numbers."""

    def size(name: str, domain: Range | tuple[Value, ...]) -> float:
        if not isinstance(domain, Range):
            return len(domain)
        step = domain.step or (1 if isinstance(params[name], int) else None)
        if step is None:
            return 1 if domain.low == domain.high else math.inf
        return round((domain.high - domain.low) / step) + 1

    return math.prod(size(name, domain) for name, domain in space.items())
