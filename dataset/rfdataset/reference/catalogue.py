"""The models by name."""

from rfcore.errors import InputError
from rfcore.plugins import class_name, find_class
from rfdataset.reading.dataset import Dataset
from rfdataset.reference.activity.networks import (
    Classifier,
    EfficientNet3D,
    EfficientNetSpectrogram,
    Open3D,
)
from rfdataset.reference.engine.model import Model
from rfdataset.reference.pose.model import PoseModel
from rfdataset.reference.pose.models.baselines import MMPose, RFPose3D
from rfdataset.reference.pose.models.mars_cnn import MarsCNN
from rfdataset.reference.pose.models.rfpose_ot import NoCentredLoss, NoTransport, RFPoseOT
from rfdataset.reference.pose.models.rfpose_points import RFPosePoints
from rfdataset.reference.pose.models.rfpose_track import CausalTrack, RFPoseTrack
from rfdataset.reference.pose.models.rfpose_zoom import RFPoseZoom

MODELS: dict[str, type[Model]] = {
    "rfpose-ot": RFPoseOT,
    "rfpose-ot-no-transport": NoTransport,
    "rfpose-ot-no-centred-loss": NoCentredLoss,
    "mm-pose": MMPose,
    "rf-pose3d": RFPose3D,
    "rfpose-zoom": RFPoseZoom,
    "rfpose-track": RFPoseTrack,
    "rfpose-track-causal": CausalTrack,
    "rfpose-points": RFPosePoints,
    "mars-cnn": MarsCNN,
    "3d-open": Open3D,
    "efficientnet-spectrogram": EfficientNetSpectrogram,
    "efficientnet-3d": EfficientNet3D,
}
_DEFAULTS = RFPoseOT, RFPosePoints


def model_class(name: str) -> type[Model]:
    found = find_class(name, MODELS, Model)
    if not issubclass(found, PoseModel | Classifier):
        raise InputError(f"'{name}' is not a subclass of rfdataset.reference.PoseModel.")
    return found


def model_name(model: str | type[Model]) -> str:
    """As runs store it."""
    return class_name(model_class(model) if isinstance(model, str) else model, MODELS)


def default_model(data: Dataset) -> str:
    """The first whose product every radar of the dataset has."""
    usable = (kind for kind in _DEFAULTS if len(data.fields_of(kind.reads)) == len(data.radars))
    return model_name(next(usable, _DEFAULTS[0]))


def names_activities(model: str | type[Model] | None) -> bool:
    return model is not None and issubclass(model_class(model_name(model)), Classifier)
