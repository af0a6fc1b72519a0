import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rfcore.errors import InputError
from rfdataset import SplitRules
from rfdataset.splits.assignment import split_takes
from rfdataset.splits.plan import SplitPlan, parse_ratio
from rfdataset.writing.samples import TakeSamples, new_record


def take(number, count=590, subject=None, scene="lab", activity=None, **fields):
    record = new_record(f"{scene}/{number:04d}", scene, subject=subject, **fields)
    record["radars"]["r"] = {"frame_period_s": 0.05}
    record["rows"]["radars/r/range_doppler"] = {}
    record["activities"] = [{"name": activity}] if activity else []
    return TakeSamples(record, {"time_ns": 10**18 + 10**8 * np.arange(count)}, {})


def study(*subjects, **fields):
    return [take(number, subject=subject, **fields) for number, subject in enumerate(subjects)]


def split(takes, plan=None, **rules):
    return split_takes(takes, plan or SplitPlan(), SplitRules(**rules))


def homes(splits):
    return {
        take: {splits.names[i] for i in found if i >= 0} for take, found in splits.of_take.items()
    }


def shares(splits):
    found = np.concatenate(list(splits.of_take.values()))
    return np.bincount(found[found >= 0], minlength=3) / (found >= 0).sum()


@pytest.mark.parametrize(
    ("takes", "unit"),
    [
        (study(*"abcde"), "subject"),
        (study(*"aabbb"), "take"),
        (study(*"abcd", None), "take"),
        (study(*"ab"), "block"),
        (study("a"), "block"),
    ],
)
def test_the_safest_unit_that_meets_the_ratio_is_used(takes, unit):
    splits = split(takes)
    assert splits.plan.unit == unit
    assert shares(splits) == pytest.approx([0.8, 0.2, 0], abs=0.005)


@given(
    st.lists(st.integers(100, 3000), min_size=2, max_size=7), st.sampled_from(["80/20", "70/10/20"])
)
def test_subjects_stay_whole_whenever_any_choice_of_them_fits(sizes, ratio):
    wanted = np.array(list(parse_ratio(ratio).values()))
    totals = (
        np.bincount(choice, sizes, len(wanted)) / sum(sizes)
        for choice in itertools.product(range(len(wanted)), repeat=len(sizes))
    )
    possible = any(np.abs(found - wanted).max() <= 0.05 + 1e-9 for found in totals)
    splits = split([take(n, size, f"s{n}") for n, size in enumerate(sizes)], ratio=ratio)
    assert (splits.plan.unit == "subject") == possible


@given(
    st.lists(
        st.tuples(st.integers(150, 900), st.sampled_from("abcdefgh")), min_size=2, max_size=14
    ),
    st.sampled_from(["80/20", "70/10/20", "50/50"]),
)
def test_as_a_study_grows_no_sample_leaves_the_test_split(tmp_path_factory, recorded, ratio):
    file = tmp_path_factory.mktemp("plan") / "splits.toml"
    takes, before = [take(n, count, subject) for n, (count, subject) in enumerate(recorded)], {}
    for count in range(1, len(takes) + 1):
        splits = split(takes[:count], SplitPlan.load(file), ratio=ratio)
        splits.plan.save(file)
        for name, earlier in before.items():
            assert (splits.of_take[name][earlier == 1] == 1).all()
        before = splits.of_take
        again = split(takes[:count], SplitPlan.load(file))
        np.testing.assert_equal(again.of_take, before)
        assert again.plan == splits.plan


def test_takes_too_short_for_blocks_stay_whole():
    assert split(study(*"aab", count=20)).notes == [
        "Keeping each take whole gives 67/33, not 80/20."
    ]


def test_a_study_that_began_with_one_take_ends_up_split_by_subject():
    first = split(study("a"))
    grown = split(study(*"abcde"), first.plan)
    assert (first.plan.unit, grown.plan.unit) == ("block", "subject")
    assert grown.plan.subjects == {"a": "test"} | dict.fromkeys("bcde", "train")


def test_a_split_by_subject_stays_so_when_the_ratio_drifts():
    first = split(study(*"abcde"))
    tested = next(name for name, home in first.plan.subjects.items() if home == "test")
    grown = split(study(*"abcde", *[tested.upper()] * 3), first.plan)
    assert grown.plan.subjects == first.plan.subjects
    assert grown.notes == ["Keeping each subject whole gives 50/50, not 80/20."]
    with pytest.raises(InputError, match=r"lab/0005\. Name them in takes.csv"):
        split(study(*"abcde", None), first.plan)


def test_adding_a_validation_split_keeps_the_test_split():
    takes = study(*"abcdefghij")
    first = split(takes)
    second = split(takes, first.plan, ratio="70/10/20")
    assert shares(second) == pytest.approx([0.7, 0.2, 0.1])
    assert all(
        homes(second)[name] == {"test"} for name, home in homes(first).items() if "test" in home
    )


def test_one_person_is_one_however_spelt_and_whoever_they_walk_with():
    takes = study("s07", "S07", " s-07", "s08+S07", "s08", "s09", "s10")
    found = homes(split(takes, test_subjects=("S07",)))
    assert list(found.values()) == [{"test"}] * 5 + [{"train"}] * 2


def test_named_scenes_and_tagged_takes_are_test_sets():
    takes = [take(n, scene=scene) for n, scene in enumerate(["a", "b", "c", "Hall"])]
    takes += [take(4, tags=["Occluded"]), take(5, tags=["outdoor"]), take(6, scene="a", tags=["x"])]
    splits = split(takes, test_scenes=("hall",))
    assert splits.names == ["train", "test", "validation", "occluded", "outdoor"]
    expected = ["train"] * 3 + ["test", "occluded", "outdoor", "train"]
    assert list(homes(splits).values()) == [{name} for name in expected]
    with pytest.raises(InputError, match="Did you mean 'Hall'"):
        split(takes, test_scenes=("hal",))


def test_each_split_gets_each_activity():
    takes = [take(n, activity="abcdef"[n % 6]) for n in range(30)]
    found = homes(split(takes))
    tested = [t.record["activities"][0]["name"] for t in takes if found[t.id] == {"test"}]
    assert sorted(tested) == list("abcdef")


@pytest.mark.parametrize(
    ("takes", "rules", "words"),
    [
        (study("a", "a"), {"by": "subject"}, "test split empty: only 1"),
        (study("a", None), {"by": "subject"}, "needs a subject for every take"),
        (study("a", count=30), {}, "Record a longer take"),
        (study("a", tags=["outdoor"]), {}, "every take is in a test set"),
        *(
            (study("a"), {"ratio": text}, "is not a split")
            for text in ("80/30", "80", "a/b", "0/100", "nan/1", "120/-20")
        ),
    ],
)
def test_impossible_splits_are_refused_with_the_cause(takes, rules, words):
    with pytest.raises(InputError, match=words):
        split(takes, **rules)


@pytest.mark.parametrize("text", ["80/20", "0.8/0.2", "80:20", "80% / 20%"])
def test_a_ratio_may_be_typed_in_several_ways(text):
    assert split(study("a"), ratio=text).plan.rules.ratio == "80/20"


def test_an_edited_splits_file_is_followed_or_its_mistakes_are_listed(tmp_path):
    file = tmp_path / "splits.toml"
    file.write_text('unit = "subject"\r\n[subjects]\r\nA = "Test"\r\nb = "train"\r\n')
    assert list(homes(split(study(*"ab"), SplitPlan.load(file))).values()) == [{"test"}, {"train"}]
    file.write_text('ration = "1"\ntest_tags = "x"\n[takes]\nt = "tset"\n[blocks]\nu = [1]')
    with pytest.raises(
        InputError, match=r"(?s)mean 'ratio'.*list of names.*mean 'test'.*blocks of 'u'"
    ):
        SplitPlan.load(file)
