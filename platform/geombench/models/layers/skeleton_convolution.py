"""GeomNet's first layer (Eqs. 18-19)."""

import torch
from torch import Tensor, nn

from geombench.data.skeletons import Skeleton

TAPS = 3
"""Along time: before, now and after. Along the body: parent, self and children."""


def linked_joints(skeleton: Skeleton) -> set[int]:
    """The joints on the way from the root to an arm or leg joint. Fingers and head are not."""
    linked: set[int] = set()
    for joint in (*skeleton.arms, *skeleton.legs):
        while joint != -1:
            linked.add(joint)
            joint = skeleton.parents[joint]
    return linked


class _Part(nn.Module):
    """The convolution at some joints, as one dense product with the joints that they touch."""

    joints: Tensor
    placement: Tensor

    def __init__(self, skeleton: Skeleton, outputs: tuple[int, ...]) -> None:
        super().__init__()
        to_parent = torch.zeros(len(skeleton.joints), len(skeleton.joints))
        for joint in linked_joints(skeleton) - {skeleton.root}:
            to_parent[joint, skeleton.parents[joint]] = 1
        links = torch.stack([to_parent, torch.eye(len(to_parent)), to_parent.T])[:, list(outputs)]
        joints = links.any(0).any(0).nonzero().flatten()
        # (time, joint, axis, output joint) by (time, relation, axis): where each filter tap goes.
        same = torch.eye(TAPS), torch.eye(3)
        placement = torch.einsum("vij,tu,ac->tjaiuvc", links[..., joints], *same)
        self.register_buffer("joints", joints, persistent=False)
        self.register_buffer("placement", placement.flatten(4).flatten(0, 3), persistent=False)

    def forward(self, clips: Tensor, filters: Tensor) -> Tensor:
        near = clips.index_select(3, self.joints).flatten(3).double()
        near = torch.cat([near[:, :1], near, near[:, -1:]], 1)
        taps = torch.cat([near[:, :-2], near[:, 1:-1], near[:, 2:]], -1)
        dense = (self.placement @ filters.flatten(0, 2)).view(taps.shape[-1], -1)
        return (taps @ dense.double()).to(filters.dtype).view(len(clips), -1, filters.shape[-1])


class SkeletonConvolution(nn.Module):
    """Clips to the points of the arms and of the legs, each (batch, count, features).

    Points run over frames, then people, then joints; the end frames are repeated. The sums are in
    float64, because float32's rounding varies with the batch, and K-means would magnify that.
    """

    def __init__(self, skeleton: Skeleton, features: int) -> None:
        super().__init__()
        self.filters = nn.Parameter(torch.randn(TAPS, TAPS, 3, features) / (3 * TAPS**2) ** 0.5)
        self.parts = nn.ModuleList(_Part(skeleton, part) for part in (skeleton.arms, skeleton.legs))

    def forward(self, clips: Tensor) -> list[Tensor]:
        return [part(clips, self.filters) for part in self.parts]
