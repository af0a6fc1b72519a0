"""RFPose-OT (Yu et al., 2023, arXiv 2301.13013). docs/models.md marks what is our choice."""

from collections.abc import Iterable
from functools import partial
from typing import ClassVar

import torch
from torch import Tensor, nn

from rfdataset.reference.engine.phases import Batch, Phase
from rfdataset.reference.pose.losses import pose_loss, transport_loss
from rfdataset.reference.pose.model import PoseModel, Shape
from rfdataset.reference.pose.models.cropping import CELLS
from rfdataset.reference.pose.models.framing import DetectedPerson, WholeMaps
from rfdataset.storage.layout import LAGS

FEATURES = 256
# Each layer is (kernel, channels, stride).
POSE_LAYERS = ((5, 32, 2), (5, 64, 2), (5, 64, 1), (5, 128, 2), (5, 128, 1))  # Table I
RF_LAYERS = ((3, 1, 1), (5, 8, 2), (5, 32, 2), (5, 128, 2), (5, 128, 1), (5, 512, 2))  # Table II
# Not published: this head gives the paper's count of parameters and keeps absolute position.
FUSION_LAYERS = ((3, 256, 1), (1, 4, 1))
NARROWEST = 8  # narrower layers lose much and save nothing

# Not published: the pose volume.
VOLUME_CELLS = (64, 64, 32)  # [xyz]
VOLUME_CELL_M = 0.1

paper_phase = partial(
    Phase,
    optimizer=partial(torch.optim.Adam, fused=True),
    learning_rate=lambda epoch: 0.002 * 0.5 ** (epoch // 10),
)


class PoseVolume(nn.Module):
    """Draws all keypoints as Gaussians, of one cell's deviation, into one volume (Eq. 10, 11)."""

    def __init__(
        self, bounds_m: list[list[float]], coarsening: int, whole: tuple[int, ...] = VOLUME_CELLS
    ) -> None:
        super().__init__()
        self.cells = [cells // coarsening for cells in whole]
        # Cells grow beyond their usual size only where the labels would not fit.
        self.cell_m = max(
            VOLUME_CELL_M * coarsening,
            *((high - low) / (n - 2) for low, high, n in zip(*bounds_m, self.cells, strict=True)),
        )
        self.centre_m = [(low + high) / 2 for low, high in zip(*bounds_m, strict=True)]

    def forward(self, pose_m: Tensor) -> Tensor:
        """[sample, keypoint, xyz] to [sample, z, y, x]; height acts as channels."""
        known = pose_m.isfinite().all(dim=-1, keepdim=True)
        profiles = []
        for axis, (cells, centre_m) in enumerate(zip(self.cells, self.centre_m, strict=True)):
            at = (pose_m[..., axis, None].nan_to_num() - centre_m) / self.cell_m
            distance = torch.arange(cells, device=pose_m.device) - (cells - 1) / 2 - at
            # The far tails are cut off: they would be denormal numbers, which are slow.
            profiles.append(torch.exp(-0.5 * distance.square()) * (known & (distance.abs() < 6)))
        x, y, z = profiles
        floor = (y[..., :, None] * x[..., None, :]).flatten(2)
        return (floor.mT @ z).unflatten(1, (self.cells[1], self.cells[0])).permute(0, 3, 1, 2)


def _convolutions(
    size: tuple[int, int, int],
    layers: Iterable[tuple[int, int, int]],
    narrowing: int,
    last_relu: bool,
) -> tuple[nn.Sequential, tuple[int, int, int]]:
    """Conv-BN-ReLU layers on an input of `size` (channels, rows, columns), and their output's."""
    channels, rows, columns = size
    stack: list[nn.Module] = []
    for kernel, width, stride in layers:
        width = max(width // narrowing, min(width, NARROWEST))
        stack += [
            nn.Conv2d(channels, width, kernel, stride, padding=kernel // 2),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
        ]
        channels, rows, columns = width, -(-rows // stride), -(-columns // stride)
    return nn.Sequential(*(stack if last_relu else stack[:-1])), (channels, rows, columns)


def _embedding(size: tuple[int, int, int]) -> list[nn.Module]:
    return [nn.Flatten(), nn.Linear(size[0] * size[1] * size[2], FEATURES)]


@torch.no_grad()
def _start_as_trail(convolution: nn.Module, norm: nn.Module) -> None:
    """Set the first layer to show late frames bright and early ones dark, on a grey ground.

    It squeezes all frames into one channel. From random weights, its ReLU may erase every echo,
    and the direction of motion is lost.
    """
    weight = convolution.get_parameter("weight").zero_()
    frames = weight.shape[1]
    # One sample's two frames are too close to differ by more than their speckle.
    weight[0, :, 1, 1] = torch.linspace(-0.7, 1, frames) if frames > LAGS else 1
    norm.get_parameter("weight").fill_(0.2)
    norm.get_parameter("bias").fill_(1.0)


class RFEncoder(nn.Module):
    """One sub-encoder per radar, fused into one feature vector (Eq. 16)."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.radars = nn.ModuleList()
        for _ in range(shape.radars):
            layers, (channels, rows, columns) = _convolutions(
                (shape.frames, shape.cells[0], shape.cells[1]),
                RF_LAYERS,
                shape.narrowing,
                last_relu=False,
            )
            _start_as_trail(layers[0], layers[1])
            self.radars.append(layers)
        fusion, size = _convolutions(
            (shape.radars * channels, rows, columns),
            FUSION_LAYERS,
            shape.narrowing,
            last_relu=False,
        )
        self.fusion = nn.Sequential(*fusion, *_embedding(size))

    def forward(self, heatmaps: Tensor) -> Tensor:
        planes = [
            encoder(heatmaps[:, radar].contiguous(memory_format=torch.channels_last))
            for radar, encoder in enumerate(self.radars)
        ]
        return self.fusion(torch.cat(planes, dim=1)).float()


class Predictor(nn.Module):
    """Table III: from features to keypoints."""

    def __init__(self, mean_pose_m: list[list[float]]) -> None:
        super().__init__()
        hidden: list[nn.Module] = []
        for _ in range(3):
            hidden += [nn.Linear(FEATURES, FEATURES), nn.LayerNorm(FEATURES), nn.ReLU()]
        output = nn.Linear(FEATURES, len(mean_pose_m) * 3)
        output.weight.data.zero_()  # training starts from the mean pose
        output.bias.data.copy_(torch.tensor(mean_pose_m).flatten())
        self.layers = nn.Sequential(*hidden, output)

    def forward(self, features: Tensor) -> Tensor:
        # At 4 m, bfloat16 would round positions to 3 cm.
        with torch.autocast(features.device.type, enabled=False):
            return self.layers(features.float()).unflatten(1, (-1, 3))


class PublishedModel(PoseModel):
    """RFPose-OT or one of its paper's baselines."""

    contexts = (1, 5)  # coarse cells blur the limbs, so the heading has to come from motion
    sizes = ((1, 1), (2, 1), (2, 2), (2, 4), (4, 2), (4, 4))
    paper_radars = 2
    options = (*PoseModel.options, "whole_maps")
    as_published: ClassVar[type[WholeMaps]] = WholeMaps

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        self.framing = (DetectedPerson if shape.windowed else self.as_published)(shape)

    def estimate(self, levels: Tensor) -> Tensor:
        """The published layers: from what `framing` shows, to [sample, keypoint, xyz] in it."""
        raise NotImplementedError

    def own_phases(self) -> list[Phase]:
        """Their batches hold what `framing` shows, and the poses in it."""
        raise NotImplementedError

    def forward(self, heatmaps: Tensor) -> Tensor:
        return self.framing.pose_m(self.estimate, heatmaps)

    def phases(self) -> list[Phase]:
        return self.framing.phases(self.own_phases())


class RFPoseOT(PublishedModel):
    transport = centred = True

    @classmethod
    def sized_as(cls) -> type[PoseModel]:
        """An ablation has the size of the whole model, or it would compare sizes too."""
        return RFPoseOT

    def __init__(self, shape: Shape) -> None:
        super().__init__(shape)
        shape = self.framing.seen
        self.rf_encoder = RFEncoder(shape)
        self.predictor = Predictor(shape.mean_pose_m)
        self.pose_loss = partial(pose_loss, centred=self.centred)
        self.pose_encoder = None
        if self.transport:
            size = (1, (CELLS,) * 3) if shape.windowed else (min(shape.narrowing, 2), VOLUME_CELLS)
            volume = PoseVolume(shape.bounds_m, *size)
            x, y, z = volume.cells
            layers, last = _convolutions((z, y, x), POSE_LAYERS, shape.narrowing, last_relu=True)
            self.pose_encoder = nn.Sequential(volume, *layers, *_embedding(last))

    def estimate(self, levels: Tensor) -> Tensor:
        return self.predictor(self.rf_encoder(levels))

    def own_phases(self) -> list[Phase]:
        # At the first two rates, a short run finds the person but not which way they face.
        phase = partial(paper_phase, budget_epochs=(20, 45))
        regression = partial(
            phase,
            trains=(self.rf_encoder, self.predictor),
            fields=("inputs", "pose"),
            loss=lambda batch: self.pose_loss(self.estimate(batch["inputs"]), batch["pose"]),
        )
        pose_encoder = self.pose_encoder
        if pose_encoder is None:
            return [regression(name="regression", epochs=100, budget_share=(1, 1))]

        def embedding_loss(batch: Batch) -> Tensor:
            return self.pose_loss(self.predictor(pose_encoder(batch["pose"])), batch["pose"])

        def feature_distance(batch: Batch) -> Tensor:
            target = pose_encoder(batch["pose"]).float()
            return transport_loss(self.rf_encoder(batch["inputs"]), target)

        return [
            phase(
                name="pose embedding",
                trains=(pose_encoder, self.predictor),
                fields=("pose",),
                loss=embedding_loss,
                epochs=100,
                budget_share=(0.08, 0.1),
                validated=False,
            ),
            phase(
                name="transport",
                trains=(self.rf_encoder,),
                fields=("inputs", "pose"),
                loss=feature_distance,
                epochs=100,
                budget_share=(0.04, 0.25),
            ),
            regression(name="fine-tuning", epochs=50, budget_share=(0.88, 0.65)),
        ]


class NoTransport(RFPoseOT):
    transport = False


class NoCentredLoss(RFPoseOT):
    centred = False
