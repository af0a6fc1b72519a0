import pytest

from rfcalib import load_cameras


@pytest.fixture(scope="session")
def pose2sim(data):
    return data / "cameras" / "pose2sim"


@pytest.fixture(scope="session")
def qualisys(pose2sim):
    return load_cameras(pose2sim / "Calib_qualisys.toml")
