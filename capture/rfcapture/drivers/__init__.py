"""The drivers of real devices. Each is imported only on a node that has such a device."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
