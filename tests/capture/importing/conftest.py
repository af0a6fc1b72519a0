import json

import pytest

from rfcapture import create_study


@pytest.fixture
def study(tmp_path):
    return create_study(tmp_path / "étude 1", cameras=2)


@pytest.fixture
def files(tmp_path):
    (tmp_path / "old files").mkdir()
    return tmp_path / "old files"


@pytest.fixture
def bring(run, study):
    def bring(*arguments, exit_code=0):
        result = run("rfcapture import --json", *arguments, cwd=study.root, exit_code=exit_code)
        return result.output if exit_code else json.loads(result.stdout)

    return bring
