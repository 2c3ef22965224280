"""Whether W&B would take runs from this machine."""

from geombench.core.errors import WorkError
from geombench.reporting.publishing.courier import Courier
from geombench.reporting.publishing.messages import NO_KEY, Order, Target


def describe_login(patience: float = 5) -> str:
    """Who is logged in. Without a key nothing is contacted; a key that fails raises WorkError."""
    target = Target(entity=None, project="", offline_root=None, patience=patience)
    with Courier(target) as courier:
        progress = courier.deliver(Order(runs=[], is_last=True), 4 * patience)
    if progress.problem == NO_KEY:
        return f"runs stay offline: {NO_KEY}"
    if progress.problem:
        raise WorkError(progress.problem)
    return f"logged in as {progress.user}"
