"""From a device's entry in rig.toml to its real driver, wired to an emulator."""

from pathlib import Path

from rfcapture.devices import CameraConfig
from rfcapture.drivers.interface import Device, Driver


def make_driver(device: Device, rendering: Path) -> Driver:
    """Whatever address the entry holds, no device of the real world is contacted."""
    if isinstance(device.config, CameraConfig):
        from rfrig.emulators.camera import EmulatedCamera

        return EmulatedCamera(device, rendering)
    if device.config.driver == "cascade":
        from rfrig.emulators.cascade import EmulatedCascade

        return EmulatedCascade(device, rendering)
    if device.config.driver == "uart":
        from rfrig.emulators.point_cloud import EmulatedPointCloud

        return EmulatedPointCloud(device, rendering)
    from rfrig.emulators.single_chip import EmulatedSingleChip

    return EmulatedSingleChip(device, rendering)
