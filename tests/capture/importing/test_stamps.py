import pytest

from rfcapture.importing.stamps import read_stamps, stamps_of
from rfcore.errors import InputError


def read(folder, day):
    path = folder / "cam.csv"
    path.write_text(f"time\n{day} 00:00:01.125Z\n{day} 00:00:01.225Z\n")
    return stamps_of(path, read_stamps(path), ["cam"], 2, 1e8).tolist()


@pytest.mark.parametrize("day", ["1970-01-02", "1970/01/02"])
def test_dates_with_the_year_first_are_read(tmp_path, day):
    assert read(tmp_path, day) == [86_401_125_000_000, 86_401_225_000_000]


@pytest.mark.parametrize("day", ["01/03/2025", "01.03.2025"])
def test_a_date_that_may_have_its_day_or_its_month_first_is_refused(tmp_path, day):
    with pytest.raises(InputError, match=r"line 2: .*year first"):
        read(tmp_path, day)
