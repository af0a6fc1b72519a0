import pytest

from rfcapture.subjects import identify, read_subjects
from rfcore.errors import InputError


def people(folder, *subjects, listed=None):
    file = folder / "subjects.csv"
    if listed:
        file.write_text(listed, encoding="utf-8")
    return list(identify({f"lab/{n}": text for n, text in enumerate(subjects)}, file).values())


@pytest.mark.parametrize(
    "names",
    [
        ("s4", "s04"),
        ("subject4", "S4"),
        ("4", "P04"),
        ("PO1", "P01"),
        ("Wei Wang", "wang_wei"),
        ("Müller", "Muller"),
        ("Müller", "Mueller"),
        ("Anna", "Anna Lena"),
        ("Jonathan", "Johnathan"),
        ("P01", "P01 P03"),
        ("Wang, Wei", "Li"),
    ],
)
def test_without_a_list_doubtful_names_are_a_question(tmp_path, names):
    with pytest.raises(InputError, match=r"(?s)Who is who\?.*subjects.csv.*" + names[0]):
        people(tmp_path, *names)


def test_plain_names_need_no_list(tmp_path):
    single = ["s1", "s10", "s11", "f2", "m2", "Person A", "Person B", "Anna", "Li", "王伟", "王芳"]
    assert people(tmp_path, *single) == [[name] for name in single]
    together = ["P01 and P03", "P01+P03", "P01, P03", "P01/P03"]
    assert people(tmp_path, *together, None, "unknown", "?") == [["P01", "P03"]] * 4 + [[]] * 3


def test_the_list_decides_who_is_one_person(tmp_path):
    listed = 'Subject;Consent;age\r\n"Wang, Wei";Yes;30\r\n\r\ns04;no\r\nAnna;\r\nAnna Lena;yes\r\n'
    typed = ["wang, wei", "Wei Wang + s4", "Anna, Anna Lena"]
    expected = [["Wang, Wei"], ["Wang, Wei", "s04"], ["Anna", "Anna Lena"]]
    assert people(tmp_path, *typed, listed=listed) == expected
    consents = [one.consent for one in read_subjects(tmp_path / "subjects.csv").values()]
    assert consents == [True, False, False, True]
    with pytest.raises(InputError, match=r"lab/0: 'Ana' is not listed\. Did you mean 'Anna'"):
        people(tmp_path, "Ana")


@pytest.mark.parametrize(
    ("listed", "words"),
    [
        ("subject\ns-1\nS1\n", "line 3: 'S1' is listed above"),
        ("subject,consent\na,maybe", "yes or no"),
    ],
)
def test_a_doubtful_list_is_refused(tmp_path, listed, words):
    with pytest.raises(InputError, match=words):
        people(tmp_path, "a", listed=listed)
