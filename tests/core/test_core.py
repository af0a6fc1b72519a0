import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from rfcore import skeleton
from rfcore.errors import InputError, RigError, import_extra
from rfcore.files import check_version, fingerprint, replacing
from rfcore.rigid import Rigid
from rfcore.text import name_key, read_toml


@given(st.integers(0, 10_000), st.booleans())
def test_a_fitted_transform_is_the_one_that_moved_the_points(seed, flat):
    rng = np.random.default_rng(seed)
    rotation, shift_m = Rotation.random(rng=rng), rng.normal(size=3)
    points_m = rng.normal(size=(8, 3)) * [1, 1, not flat]
    a_from_b = Rigid.fit(rotation.apply(points_m) + shift_m, points_m)
    assert np.allclose(a_from_b.rotation, rotation.as_matrix())
    assert np.allclose(a_from_b.translation_m, shift_m)
    assert np.allclose((a_from_b.inverse() @ a_from_b).apply(points_m), points_m)


def test_the_skeleton_has_hibers_bones_and_mirrors_its_sides():
    hiber = "0-1 1-2 2-3 3-4 1-5 5-6 6-7 1-8 8-9 9-10 1-11 11-12 12-13"
    assert " ".join(f"{a}-{b}" for a, b in skeleton.BONES) == hiber
    assert skeleton.MIRROR == (0, 1, 5, 6, 7, 2, 3, 4, 11, 12, 13, 8, 9, 10)


def test_a_failed_replacement_leaves_the_old_file_alone(tmp_path):
    path = tmp_path / "cameras.toml"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as partial:
        partial.write_text("half")
        raise KeyboardInterrupt
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(path.name, "old")]


def test_a_fingerprint_follows_values_and_ignores_key_order():
    assert fingerprint({"a": np.arange(2), "b": 1}) == fingerprint({"b": 1, "a": [0, 1]})
    assert fingerprint({"a": np.arange(2)}) != fingerprint({"a": np.arange(3)})


@pytest.mark.parametrize(("found", "cause"), [(2, "Upgrade rfrig"), (None, "no format version")])
def test_an_unknown_format_version_is_refused(tmp_path, found, cause):
    with pytest.raises(InputError, match=cause):
        check_version(tmp_path, found, 1)


def test_toml_saved_on_windows_reads_the_same(tmp_path):
    (tmp_path / "a.toml").write_bytes('\ufeffname = "é"\r\n'.encode())
    assert read_toml(tmp_path / "a.toml") == {"name": "é"}


def test_a_missing_extra_names_its_install_line():
    with pytest.raises(RigError, match=r'pip install "safetensors>=[\d.]+" "torch>=[\d.]+"$'):
        import_extra("a_module_nobody_has", "train")


@given(st.text())
def test_a_name_is_the_same_however_its_accents_are_stored(name):
    assert name_key(unicodedata.normalize("NFD", f"Zoë{name}")) == name_key(f"zoë{name}")
