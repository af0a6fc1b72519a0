"""The models by name."""

from collections.abc import Callable
from functools import partial

from rfcore.errors import InputError, suggestion
from rfdataset.reference.activity.networks import ACTIVITY_MODELS
from rfdataset.reference.pose.model import PoseModel, Shape
from rfdataset.reference.pose.models.baselines import MMPose, RFPose3D
from rfdataset.reference.pose.models.rfpose_ot import RFPoseOT
from rfdataset.reference.pose.models.rfpose_zoom import RFPoseZoom

OUR_MODEL = "rfpose-zoom"
MODELS: dict[str, Callable[[Shape], PoseModel]] = {
    "rfpose-ot": RFPoseOT,
    "rfpose-ot-no-transport": partial(RFPoseOT, transport=False),
    "rfpose-ot-no-centred-loss": partial(RFPoseOT, centred=False),
    "mm-pose": MMPose,
    "rf-pose3d": RFPose3D,
    OUR_MODEL: RFPoseZoom,
}
CROPPING = ("rf-pose3d", OUR_MODEL)


def builder(name: str) -> Callable[[Shape], PoseModel]:
    if name not in MODELS:
        raise InputError(
            f"There is no model '{name}'. {suggestion(name, [*MODELS, *ACTIVITY_MODELS])}"
        )
    return MODELS[name]
