import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rfcore.errors import InputError
from rfdataset import SplitRules
from rfdataset.products.cubes import Cubes
from rfdataset.splits.assignment import split_takes
from rfdataset.splits.plan import SplitPlan, parse_ratio
from rfdataset.writing.samples import Offer, TakeSamples


def take(number, count=590, subject=None, scene="lab", activity=None, **fields):
    return TakeSamples.of(
        {"time_ns": 10**18 + 10**8 * np.arange(count)},
        {},
        [Offer.of(Cubes(), "r", (1, 1), None)],
        id=f"{scene}/{number:04d}",
        scene=scene,
        subject=subject,
        radars={"r": {"frame_period_s": 0.05}},
        activities=[{"name": activity, "start_ns": 0, "end_ns": 1}] if activity else [],
        **fields,
    )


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
    ("takes", "unit", "tested"),
    [
        (study(*"abcde"), "subject", 0.2),
        (study(*"aabbb"), "subject", 0.4),
        (study(*"ab"), "subject", 0.5),
        (study(*"abcdefg"), "subject", 1 / 7),
        (study(*"abcd", None), "subject", 0.25),
        (study(*"aaaaa"), "take", 0.2),
        (study(*"aaaa", None), "take", 0.2),
        (study("a"), "block", 0.2),
    ],
)
def test_two_named_people_are_kept_apart_whatever_ratio_results(takes, unit, tested):
    splits = split(takes)
    assert splits.plan.unit == unit
    assert shares(splits) == pytest.approx([1 - tested, tested, 0], abs=0.005)


@given(
    st.lists(st.integers(100, 3000), min_size=3, max_size=7), st.sampled_from(["80/20", "70/10/20"])
)
def test_subjects_meet_the_ratio_whenever_any_choice_of_them_does(sizes, ratio):
    wanted = parse_ratio(ratio)
    target = np.array([wanted.get(name, 0) for name in ("train", "test", "validation")])
    totals = (
        np.bincount(choice, sizes, 3) / sum(sizes)
        for choice in itertools.product(range(len(wanted)), repeat=len(sizes))
    )
    possible = any(np.abs(found - target).max() <= 0.05 + 1e-9 for found in totals)
    splits = split([take(n, size, f"s{n}") for n, size in enumerate(sizes)], ratio=ratio)
    assert (np.abs(shares(splits) - target).max() <= 0.05 + 1e-9) == possible
    assert bool(splits.notes) != possible


def test_two_people_fill_train_and_test_before_validation():
    splits = split(study(*"aaab"), ratio="70/10/20")
    assert shares(splits) == pytest.approx([0.75, 0.25, 0])
    assert splits.notes == ["Keeping each subject whole gives 75/0/25, not 70/10/20."]


@given(
    st.lists(st.tuples(st.integers(150, 900), st.sampled_from("abcdefgh")), max_size=12),
    st.sampled_from(["80/20", "70/10/20", "50/50"]),
)
def test_as_a_study_grows_nobody_changes_sides(tmp_path_factory, recorded, ratio):
    file = tmp_path_factory.mktemp("plan") / "splits.toml"
    recorded = [(400, "a"), (300, "b"), *recorded]
    takes, before = [take(n, count, subject) for n, (count, subject) in enumerate(recorded)], {}
    for count in range(2, len(takes) + 1):
        splits = split(takes[:count], SplitPlan.load(file), ratio=ratio)
        splits.plan.save(file)
        np.testing.assert_equal({name: splits.of_take[name] for name in before}, before)
        before = splits.of_take
        again = split(takes[:count], SplitPlan.load(file))
        np.testing.assert_equal(again.of_take, before)
        assert again.plan == splits.plan


PARTIES = st.sets(st.integers(0, 5), max_size=2)
TAGS = st.sampled_from([[], [], [], ["outdoor"], ["Baffle", "x"]])
EDITS = st.one_of(
    st.tuples(st.just("record"), st.integers(150, 900), PARTIES, TAGS),
    st.tuples(st.just("correct"), st.integers(0, 20), PARTIES, TAGS),
    st.tuples(st.just("exclude"), st.integers(0, 20)),
    st.tuples(st.just("ratio"), st.sampled_from(["80/20", "70/10/20", "50/50"])),
    st.tuples(st.just("test_subjects"), st.integers(0, 5).map(lambda n: (f"P{n}",))),
)


@settings(max_examples=500)
@given(st.lists(EDITS, min_size=4, max_size=14), st.randoms())
def test_no_edit_puts_a_person_on_both_sides(edits, random):
    def typed(party):
        names = [random.choice(["p{}", "P{}", " p-{}"]).format(n) for n in party]
        return random.choice(["+", " & ", " and ", "; "]).join(names) or None

    recorded, plan = {}, SplitPlan()  # by number: samples, who is there, tags
    for number, (edit, *values) in enumerate(edits):
        chosen = (
            [*recorded][values[0] % len(recorded)]
            if edit in ("correct", "exclude") and recorded
            else None
        )
        if edit == "record":
            recorded[number] = values
        elif chosen is not None and edit == "correct":
            recorded[chosen] = recorded[chosen][0], *values[1:]
        elif chosen is not None:
            del recorded[chosen]
        takes = [take(n, size, typed(who), tags=tags) for n, (size, who, tags) in recorded.items()]
        try:
            splits = split(takes, plan, **{edit: values[0]} if edit in vars(plan.rules) else {})
        except InputError:
            continue
        plan, people = splits.plan, {name: set() for name in splits.names}
        for one, (_, who, _) in zip(takes, recorded.values(), strict=True):
            for home in homes(splits)[one.id]:
                people[home] |= who or {"anybody"}
        if len(set().union(*(who for _, who, tags in recorded.values() if not tags))) > 1:
            learnt = people.pop("train") | people.pop("validation")
            assert "anybody" not in learnt.union(*people.values())
            assert not any(who & learnt for name, who in people.items() if "-seen" not in name)


def test_takes_too_short_for_blocks_stay_whole():
    assert split(study(*"aaa", count=20)).notes == [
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


def test_a_take_without_a_subject_waits_outside_the_splits_until_it_is_named():
    first = split(study(*"abcde", None))
    assert homes(first)["lab/0005"] == set()
    assert first.notes == ["In no split until takes.csv names their subject: lab/0005."]
    named = homes(split(study(*"abcdea"), first.plan))
    assert named == homes(first) | {"lab/0005": homes(first)["lab/0000"]}


def test_a_stored_split_that_leaks_is_mended_and_keeps_what_it_can():
    takes = study(*"aabbccddee")
    leaky = ["test", "train", "train", "test", *["train"] * 6]
    stored = SplitPlan(unit="take", takes={t.id: s for t, s in zip(takes, leaky, strict=True)})
    mended = split(takes, stored).plan
    assert (mended.unit, mended.takes) == ("subject", {})
    assert [name for name, home in mended.subjects.items() if home == "test"] in (["a"], ["b"])


def test_renamed_subjects_keep_their_splits():
    first = split(study(*"abcde"))
    before = {
        take: SimpleNamespace(samples=dict.fromkeys(home)) for take, home in homes(first).items()
    }
    for names in itertools.islice(itertools.permutations("vwxyz"), 0, 120, 17):
        assert homes(split_takes(study(*names), first.plan, SplitRules(), before)) == homes(first)


def test_people_who_all_share_takes_are_still_kept_apart():
    splits = split(study("a", "a", "a+b", "b"))
    assert list(homes(splits).values()) == [{"train"}, {"train"}, set(), {"test"}]
    with pytest.raises(InputError, match="share their takes"):
        split(study("a", "a+b"))


def test_an_extra_test_set_holds_nobody_of_training():
    takes = study(*"aaaab") + [take(n, subject=s, tags=["baffle"]) for n, s in enumerate("abc", 5)]
    found = list(homes(split(takes)).values())
    assert found[4:] == [{"test"}, {"baffle-seen"}, {"baffle"}, {"baffle"}]


def test_adding_a_validation_split_keeps_the_test_split():
    takes = study(*"abcdefghij")
    first = split(takes)
    second = split(takes, first.plan, ratio="70/10/20")
    assert shares(second) == pytest.approx([0.7, 0.2, 0.1])
    assert all(
        homes(second)[name] == {"test"} for name, home in homes(first).items() if "test" in home
    )


def test_one_person_is_one_however_spelt_and_a_shared_take_is_on_neither_side():
    takes = study("s07", "S07", " s-07", "s08+S07", "s08", "s09", "s10")
    found = homes(split(takes, test_subjects=("S07",)))
    assert list(found.values()) == [{"test"}] * 3 + [set()] + [{"train"}] * 3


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
    tested = [t.record.activities[0].name for t in takes if found[t.id] == {"test"}]
    assert sorted(tested) == list("abcdef")


@pytest.mark.parametrize(
    ("takes", "rules", "words"),
    [
        (study("a", "a"), {"by": "subject"}, "test split empty: only 1"),
        (study(None, None), {"by": "subject"}, "lacks a subject"),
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
        InputError, match=r"(?s)test_tags is 'x'.*mean 'test'.*blocks.u.*mean 'ratio'"
    ):
        SplitPlan.load(file)
