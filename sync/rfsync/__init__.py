"""One time line for many hosts: NTP, clock models, frame times and stream alignment."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
