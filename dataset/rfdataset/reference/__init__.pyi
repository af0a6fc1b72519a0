from .evaluation import evaluate as evaluate
from .planning import Settings as Settings
from .prediction import predict_poses as predict_poses
from .recordings import Recording as Recording
from .runs import newest_run as newest_run
from .trained import load_model as load_model
from .training import train_reference as train_reference
