"""Fixtures for every test: the real files and the commands."""

import os
import shlex
from contextlib import chdir
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from rfrig import cli

# Test processes run side by side, where waiting BLAS threads would starve each other.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile("rfrig", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("rfrig")
# Hypothesis also draws constants from whichever of our modules are loaded, so its examples would
# change with the order of the tests. It has no setting for that.
providers._get_local_constants = lambda: providers._local_constants


@pytest.fixture(scope="session")
def data():
    """The folder of real files by other people, which is never committed."""
    default = Path(__file__).parents[2] / "shared" / "data"
    folder = Path(os.environ.get("RFRIG_TEST_DATA", default)).resolve()
    if not folder.is_dir():
        pytest.skip(f"no real files in {folder}; set RFRIG_TEST_DATA")
    return folder


@pytest.fixture(scope="session")
def run():
    """`run("rfcalib cameras", folder, cwd=..., exit_code=0)` gives the click result."""

    def run(line, *arguments, cwd=".", exit_code=0):
        program, *words = shlex.split(line)
        with chdir(cwd):
            result = CliRunner().invoke(
                getattr(cli, program), [*words, *map(str, arguments)], catch_exceptions=False
            )
        assert result.exit_code == exit_code, result.output
        return result

    return run


def pytest_sessionfinish(session):
    # A skip in CI would hide a check that never ran.
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("RFRIG_NO_SKIPS") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def pytest_collection_modifyitems(items):
    # The demo is the longest job by far: started last, it would leave the other core idle.
    items.sort(key=lambda item: item.path.name != "test_demo.py")
