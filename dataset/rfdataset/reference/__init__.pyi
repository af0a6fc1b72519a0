from .engine.runs import newest_run as newest_run
from .pose.evaluation import evaluate as evaluate
from .pose.planning import Settings as Settings
from .pose.stored import load_model as load_model
from .pose.training import train_reference as train_reference
from .predicting.prediction import predict_poses as predict_poses
from .predicting.recording import Recording as Recording
