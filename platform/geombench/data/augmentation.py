"""What is done to a batch of resampled clips: centring, and the random changes of training."""

import torch
from torch import Tensor

from geombench.data.preprocessing import Preprocessing
from geombench.data.skeletons import Skeleton


def tracked(clips: Tensor) -> Tensor:
    """1 for each joint that was seen and 0 for the rest, with the last axis kept."""
    x, y, z = clips.abs().unbind(-1)
    return (x + y + z).sign().unsqueeze(-1)


def centre(clips: Tensor, skeleton: Skeleton, how: str) -> Tensor:
    if how == "none":
        return clips
    seen = tracked(clips)
    torsos, weight = clips[..., skeleton.centre, :], seen[..., skeleton.centre, :]
    if how == "first-frame":
        torsos, weight = torsos[:, :, :1], weight[:, :, :1]
        weight = weight * (weight.cumsum(1) == 1)
    origin = (torsos * weight).sum((1, 2)) / weight.sum((1, 2)).clamp_min(1)
    return clips - seen * origin[:, None, None, None]


def flip(clips: Tensor, skeleton: Skeleton, swap: Tensor, mirror: Tensor) -> Tensor:
    """Exchange the people where `swap` is true, and left and right where `mirror` is.

    A lone person stays first, as in the clips that the model is scored on.
    """
    batch, frames, people, joints, _ = clips.shape
    swap = swap & (clips[:, :, 1].abs().amax((1, 2, 3)) > 0)
    same = torch.arange(joints, device=clips.device)
    joint = torch.where(mirror[:, None], same.new_tensor(skeleton.mirrored), same)
    person = (torch.arange(people, device=clips.device) + swap[:, None]) % people
    source = (person[:, :, None] * joints + joint[:, None]).view(batch, 1, -1, 1)
    column = (3 * source + torch.arange(3, device=clips.device)).flatten(2)
    sign = clips.new_ones(batch, 1, people * joints, 3)
    sign[..., 1 if skeleton.up_axis == 0 else 0] -= 2 * mirror[:, None, None]
    flipped = clips.flatten(2).gather(2, column.expand(-1, frames, -1)) * sign.flatten(2)
    return flipped.view_as(clips)


def distort(clips: Tensor, skeleton: Skeleton, settings: Preprocessing) -> Tensor:
    """Turn, resize and jitter each clip at random."""
    batch = len(clips)
    if settings.rotation or settings.tilt or settings.scale:
        limits = torch.full((4,), settings.tilt)
        limits[skeleton.up_axis], limits[3] = settings.rotation, settings.scale
        x, y, z, growth = ((2 * torch.rand(batch, 4) - 1) * limits).unbind(1)
        zero = torch.zeros(batch)
        spin = torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], 1).view(batch, 3, 3)
        change = torch.linalg.matrix_exp(spin) * (1 + growth)[:, None, None]
        clips = (clips.reshape(batch, -1, 3) @ change.to(clips)).view_as(clips)
    if settings.noise:
        clips = clips + settings.noise * torch.randn_like(clips) * tracked(clips)
    return clips
