"""From a device's entry in rig.toml to its driver."""

import sys

from rfcapture.devices import CameraConfig
from rfcapture.drivers.interface import Device, Driver
from rfcore.errors import RigError


def make_driver(device: Device) -> Driver:
    config = device.config
    if sys.platform != "linux":
        raise RigError(
            f"Recording {device.name} needs Linux on its node. Record with the maker's own "
            "program and bring the files in with `rfcapture import`."
        )
    if isinstance(config, CameraConfig):
        from rfcapture.drivers.camera.driver import CameraDriver
        from rfcapture.drivers.camera.picamera import PiCamera
        from rfcapture.drivers.camera.rtsp import RtspCamera
        from rfcapture.drivers.camera.v4l2 import V4l2Camera

        camera = {"v4l2": V4l2Camera, "rtsp": RtspCamera, "picamera2": PiCamera}[config.driver]
        return CameraDriver(device, camera(config))
    if config.driver == "cascade":
        from rfcapture.drivers.cascade.driver import CascadeDriver
        from rfcapture.drivers.cascade.shell import SshShell

        return CascadeDriver(device, SshShell(config.address))
    if config.driver == "uart":
        from rfcapture.drivers.single_chip.points import PointCloudDriver

        return PointCloudDriver(device)
    from rfcapture.drivers.single_chip.driver import SingleChipDriver

    return SingleChipDriver(device)
