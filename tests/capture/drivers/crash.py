"""Records with an emulated device until it is killed: `python -m ...crash KIND FOLDER`."""

import sys
import threading
from pathlib import Path

from rfrig.emulators import make_driver
from tests.capture.drivers import takes

folder = Path(sys.argv[2])
driver = make_driver(*getattr(takes, sys.argv[1])(folder))
driver.prepare(10)
stream = takes.begin(driver, folder / "take")
print(flush=True)
driver.record(stream, takes.CLOCK.now_ns(), threading.Event())
