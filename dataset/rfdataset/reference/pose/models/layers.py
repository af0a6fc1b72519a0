"""Blocks that several pose models share."""

import torch
from torch import Tensor, nn


def convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class Residual(nn.Module):
    """Two convolutions, added to their input."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            convolution(channels, channels), convolution(channels, channels)[:-1]
        )

    def forward(self, planes: Tensor) -> Tensor:
        return (planes + self.layers(planes)).relu()


def with_neighbours(values: Tensor, reach: int, causal: bool = False) -> Tensor:
    """[sample, step, 3 x channel, ...] of [sample, step, channel, ...]: three steps `reach` apart.

    Each step is the middle one of its three, or if `causal` the last.
    """
    # By slices, as the gradient of `index_select` is not repeatable on CUDA.
    ends = [end.expand(-1, reach, *values.shape[2:]) for end in (values[:, :1], values[:, -1:])]
    padded = torch.cat([ends[0], ends[0], values] if causal else [ends[0], values, ends[1]], dim=1)
    return torch.cat([padded[:, n * reach :][:, : values.shape[1]] for n in range(3)], dim=2)


class _OverTime(nn.Module):
    def __init__(self, features: int, reach: int, causal: bool) -> None:
        super().__init__()
        self.reach, self.causal, self.norm = reach, causal, nn.LayerNorm(features)
        output = nn.Linear(features, features)
        output.weight.data.mul_(0.1)
        self.mix = nn.Sequential(
            nn.Linear(3 * features, features), nn.ReLU(), nn.Dropout(0.1), output
        )

    def forward(self, features: Tensor) -> Tensor:
        return features + self.mix(with_neighbours(self.norm(features), self.reach, self.causal))


def over_time(features: int, reaches: tuple[int, ...], causal: bool) -> nn.Sequential:
    """Residual layers on [sample, step, feature], in which each step hears from two others."""
    layers = (_OverTime(features, reach, causal) for reach in reaches)
    return nn.Sequential(*layers, nn.LayerNorm(features), nn.ReLU())
