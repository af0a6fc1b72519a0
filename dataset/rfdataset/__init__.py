"""Aligned radar and pose samples in Zarr, and the reference models trained on them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
