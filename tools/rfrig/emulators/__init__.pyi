from .factory import make_driver as make_driver
from .faults import Faults as Faults
