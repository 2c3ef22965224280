"""What a cluster can run, now or once it has grown, and what each trial asks of it."""

import logging
import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import ray
import yaml

from geombench.core.errors import InputError
from geombench.distributed.resources import Resources

log = logging.getLogger(__name__)

LAUNCHER_FILE = Path("~/ray_bootstrap_config.yaml")
"""`ray up` leaves its cluster file here on the head."""
WAIT_SECONDS = 300
MANY_NODES = 1000


@dataclass(frozen=True)
class NodeKind:
    cpu: float
    gpu: float
    count: int

    @classmethod
    def of(cls, resources: Any, count: int = 1) -> Self:
        return cls(resources.get("CPU", 0), resources.get("GPU", 0), count)

    def slots(self, request: Resources) -> int:
        fits = math.floor(self.cpu / request.cpu)
        if request.gpu:
            # A fraction cannot straddle two cards.
            fits = min(fits, int(self.gpu) * math.floor(1 / request.gpu + 1e-9))
        return fits * self.count


@dataclass(frozen=True)
class Capacity:
    present: list[NodeKind]
    launchable: list[NodeKind]
    """What the autoscaler may start, with the most nodes of each kind."""

    @classmethod
    def survey(cls, *, private: bool) -> Self:
        present = [NodeKind.of(node["Resources"]) for node in ray.nodes() if node["Alive"]]
        return cls(present, [] if private else _launchable_kinds())

    @property
    def has_gpus(self) -> bool:
        return any(kind.gpu and kind.count for kind in (*self.present, *self.launchable))

    def present_slots(self, request: Resources) -> int:
        return sum(kind.slots(request) for kind in self.present)

    def slots(self, request: Resources) -> int:
        grown = sum(kind.slots(request) for kind in self.launchable)
        return max(self.present_slots(request), grown)


def await_capacity(asked: Resources, *, private: bool) -> Capacity:
    """The cluster's capacity once its listed hosts have joined; an error if no trial can ever fit.

    Where nothing tells which nodes may still come, they are waited for, but not for ever.
    """
    deadline, announced = time.monotonic() + WAIT_SECONDS, False
    listed = 0 if private else 1 + len(_launcher_file().get("provider", {}).get("worker_ips") or ())
    while True:
        capacity = Capacity.survey(private=private)
        fits, absent = capacity.slots(asked) > 0, listed - len(capacity.present)
        all_known = private or bool(capacity.launchable) or (listed > 1 and absent <= 0)
        undecided = asked.gpu is None and not capacity.has_gpus and absent > 0
        if fits and not undecided:
            return capacity
        if all_known or time.monotonic() > deadline:
            raise InputError(_explain(capacity, asked, absent if undecided else 0))
        if not announced:
            log.warning("waiting up to %d s for nodes that can run the trials", WAIT_SECONDS)
            announced = True
        time.sleep(1)


def _explain(capacity: Capacity, asked: Resources, absent: int) -> str:
    if absent:
        return (
            f"{absent} of the cluster's hosts have not joined, and the others have no GPU; "
            "start those hosts, or set `resources: {gpu: 0}` to train on CPUs"
        )
    kinds = {f"{k.cpu:g} CPUs and {k.gpu:g} GPUs" for k in capacity.present + capacity.launchable}
    return (
        f"resources: no node can give a trial {asked.cpu} CPUs and {asked.gpu or 0:g} GPUs; "
        f"the nodes have {'; '.join(sorted(kinds))}"
    )


def _launcher_file() -> dict[str, Any]:
    path = LAUNCHER_FILE.expanduser()
    return (yaml.safe_load(path.read_bytes()) if path.exists() else None) or {}


def _launchable_kinds() -> list[NodeKind]:
    """KubeRay tells Ray its node groups; `ray up` keeps them in its file."""
    if config := ray._private.state.state.get_cluster_config():
        kinds = [
            NodeKind.of(group.resources, group.max_count if group.max_count >= 0 else MANY_NODES)
            for group in config.node_group_configs
        ]
    else:
        kinds = [
            NodeKind.of(kind.get("resources") or {}, kind.get("max_workers", 0))
            for kind in _launcher_file().get("available_node_types", {}).values()
        ]
    return [kind for kind in kinds if kind.cpu]
