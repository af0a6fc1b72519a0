import csv
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rfcore.errors import InputError
from rfcore.tables import read_table, write_table


def read(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    return read_table(tmp_path / "t.csv", ["name"], ["time_s"])


@pytest.mark.parametrize(
    "text",
    [
        "name,time_s\nZoë,1.5\n",
        "\ufeffName;Time (s)\r\nZoë;1,5\r\n;\r\n",
        "sep=;\nMy table;\n\nname;time_s\nZoë;1,5\nname;time_s\n",
        "time_s\tNAME\r1.5\t Zoë \r",
        '# a comment\n"name", "time_s",\n"Zoë", "1,5",\n',
        "name|time_s\nZoë|15E-1",
    ],
)
def test_spellings_of_one_table(tmp_path, text):
    (row,) = read(tmp_path, text).rows
    assert (row["name"], row.number("time_s")) == ("Zoë", Decimal("1.5"))


def test_nanoseconds_keep_every_digit(tmp_path):
    (row,) = read(tmp_path, "name,time_s\na,1800000000.123456789").rows
    assert int(row.number("time_s") * 10**9) == 1800000000123456789


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('name,time_s\na,"1,234"', "line 2.*could be 1.234 or 1234"),
        ("name,time_s\na,1,5", "line 2.*3 cells"),
        ("name,time_s\na,nan", "a number"),
        ('name,time_s\na,1\n"b,2\nc,3\n', "line 3.*quote"),
        ("nmae,time_s\na,1", "Did you mean 'name'"),
        ("name,Name\na,b", "two columns"),
    ],
)
def test_what_is_ambiguous_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        [row.number("time_s") for row in read(tmp_path, text).rows]


@given(st.text("=+-@'\",; aé", min_size=1).map(str.strip).filter(bool))
def test_text_comes_back_and_never_starts_a_formula(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    write_table(path, ["name", "time_s"], [[text, -1]])
    assert next(csv.reader(path.read_text("utf-8").splitlines()[1:]))[0][0] not in "=+-@"
    assert read_table(path, ["name", "time_s"]).rows[0].cells == {"name": text, "time_s": "-1"}
