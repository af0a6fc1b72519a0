"""Recording a rig: its description, its devices, its nodes and the takes they make."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
