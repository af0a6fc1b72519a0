from .factory import make_driver as make_driver
