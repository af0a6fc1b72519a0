"""EfficientNet-B0 (Tan and Le, 2019) on one input channel, in two dimensions or three."""

import math

from torch import Tensor, nn

_STEM, _HEAD = 32, 1280
_STAGES = (  # expansion, kernel, stride, channels, repeats
    (1, 3, 1, 16, 1),
    (6, 3, 2, 24, 2),
    (6, 5, 2, 40, 2),
    (6, 3, 2, 80, 3),
    (6, 5, 1, 112, 3),
    (6, 5, 2, 192, 4),
    (6, 3, 1, 320, 1),
)


def _layer(
    axes: int, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1
) -> list[nn.Module]:
    convolution, norm = (nn.Conv2d, nn.BatchNorm2d) if axes == 2 else (nn.Conv3d, nn.BatchNorm3d)
    return [
        convolution(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False),
        norm(outputs),
        nn.SiLU(),
    ]


def _pooled(cells: Tensor) -> Tensor:
    """[sample, channel] of [sample, channel, ...]."""
    return cells.mean(dim=tuple(range(2, cells.ndim)))


class _Block(nn.Module):
    """MBConv: expand, filter each channel alone, squeeze and excite, project."""

    def __init__(
        self, axes: int, inputs: int, outputs: int, expansion: int, kernel: int, stride: int
    ) -> None:
        super().__init__()
        wide, squeezed = inputs * expansion, inputs // 4
        expand = _layer(axes, inputs, wide) if expansion > 1 else []
        self.filter = nn.Sequential(*expand, *_layer(axes, wide, wide, kernel, stride, wide))
        self.excite = nn.Sequential(
            nn.Linear(wide, squeezed), nn.SiLU(), nn.Linear(squeezed, wide), nn.Sigmoid()
        )
        self.project = nn.Sequential(*_layer(axes, wide, outputs)[:-1])
        self.residual = stride == 1 and inputs == outputs

    def forward(self, cells: Tensor) -> Tensor:
        wide = self.filter(cells)
        gate = self.excite(_pooled(wide))
        result = self.project(wide * gate.view(*gate.shape, *[1] * (cells.ndim - 2)))
        return cells + result if self.residual else result


class EfficientNet(nn.Module):
    """[sample, feature] of [sample, *axes]. `stages` below 7 leaves out the last ones."""

    def __init__(self, axes: int, width: float = 1, depth: float = 1, stages: int = 7) -> None:
        super().__init__()

        def scaled(channels: int) -> int:
            return 8 * math.ceil(channels * width / 8)

        inputs = scaled(_STEM)
        layers = _layer(axes, 1, inputs, 3, 2)
        for expansion, kernel, stride, channels, repeats in _STAGES[:stages]:
            for repeat in range(math.ceil(repeats * depth)):
                step = 1 if repeat else stride
                layers.append(_Block(axes, inputs, scaled(channels), expansion, kernel, step))
                inputs = scaled(channels)
        self.features = min(scaled(_HEAD), 4 * inputs)
        self.layers = nn.Sequential(*layers, *_layer(axes, inputs, self.features))

    def forward(self, cells: Tensor) -> Tensor:
        return _pooled(self.layers(cells[:, None]))
