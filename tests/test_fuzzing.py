"""The first seeds of the benchmark `files.fuzzing`."""

import pytest

from tests.fuzzing import damaged, is_read, samples

SAMPLES = samples()


@pytest.mark.parametrize("name", SAMPLES)
def test_damaged_files_are_read_or_refused(tmp_path, name):
    content, reader = SAMPLES[name]
    assert is_read(tmp_path / name, content, reader)
    read = [is_read(tmp_path / name, damaged(content, seed), reader) for seed in range(60)]
    assert not all(read)
