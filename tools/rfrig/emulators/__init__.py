"""Devices that replay a rendering in real time behind the real drivers, faults included."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
