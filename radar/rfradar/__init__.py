"""TI mmWave radars from raw files to heatmaps and time-range-Doppler cubes."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
