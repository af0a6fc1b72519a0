import shutil

import pytest

from rfcapture import Study
from tests.tools import filmed as films
from tests.tools.browser import launched, new_tab


@pytest.fixture(scope="module")
def browser():
    """Not for the session: playwright's event loop would stay in other tests' way."""
    with launched() as browser:
        yield browser


@pytest.fixture
def tab(browser):
    with new_tab(browser) as tab:
        yield tab


@pytest.fixture(scope="session")
def filmed_once(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        return films.build(tmp_path_factory.mktemp("filmed"), patch)


@pytest.fixture
def filmed(filmed_once, tmp_path, monkeypatch):
    """A copy of the study that filmed.py describes."""
    study = Study(shutil.copytree(filmed_once.root, tmp_path / "étude 1"))
    films.label_by_truth(study, monkeypatch)
    return study
