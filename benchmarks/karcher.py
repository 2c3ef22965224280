"""Karcher means of 180 matrices of size 11, as GeomNet meets them, against pyriemann's."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from pyriemann.geometry.mean import mean_riemann
from torch import Tensor

from benchmarks.geomnet_cases import Case
from benchmarks.harness import Row, Settings, interleaved, relative_difference
from geombench.geometry.clusters import cluster_factors, kmeans
from geombench.geometry.karcher import karcher_mean

CASE = Case("sbu", batch=4)


@torch.no_grad()
def embedded_clusters(device: torch.device) -> Tensor:
    model = CASE.model(device)
    points = torch.cat(model.convolution(CASE.clips(device)))
    labels = kmeans(points, CASE.clusters)
    factors, _ = cluster_factors(points, labels, CASE.clusters, CASE.k, model.recipe.cluster_ridge)
    factors = factors[:, : CASE.clusters]
    return factors @ factors.mT


def means(settings: Settings) -> Iterator[Row]:
    """One set a call on both sides. pyriemann is timed to 1e-3, and compared when converged."""
    sets = embedded_clusters(settings.device)
    arrays = sets.double().cpu().numpy()

    def ours() -> Tensor:
        return torch.stack([karcher_mean(matrices) for matrices in sets])

    def theirs(tolerance: float) -> Tensor:
        found = [mean_riemann(matrices, tol=tolerance, maxiter=200) for matrices in arrays]
        return torch.from_numpy(np.stack(found))

    seconds = interleaved(settings, ours, partial(theirs, 1e-3))
    yield Row(
        "Karcher mean of 180 11×11 matrices",
        *(1e3 * each / len(sets) for each in seconds),
        peer="pyriemann",
        difference=relative_difference(ours(), theirs(1e-5)),
    )


BENCHMARKS = {"karcher": means}
