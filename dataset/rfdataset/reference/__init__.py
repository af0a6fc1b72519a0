"""The reference models, their trainer and their evaluation. Only this package imports torch."""

import os
import sys

import lazy_loader

if "torch" not in sys.modules:  # it reads this once; see `engine.devices.on_all_cores`
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
