"""The models by name."""

from collections.abc import Callable
from functools import partial

from rfcore.errors import InputError, suggestion
from rfdataset.reference.pose_model import PoseModel, Shape
from rfdataset.reference.rfpose_ot import RFPoseOT

MODELS: dict[str, Callable[[Shape], PoseModel]] = {
    "rfpose-ot": RFPoseOT,
    "rfpose-ot-no-transport": partial(RFPoseOT, transport=False),
    "rfpose-ot-no-centred-loss": partial(RFPoseOT, centred=False),
}


def builder(name: str) -> Callable[[Shape], PoseModel]:
    if name not in MODELS:
        raise InputError(f"There is no model '{name}'. {suggestion(name, MODELS)}")
    return MODELS[name]
