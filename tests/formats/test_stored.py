from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samevoice import Backend, InputError
from samevoice.arrays import Floats
from samevoice.formats import stored
from samevoice.formats.output import check_output, replacing


@dataclass(frozen=True)
class Part:
    values: Floats


@dataclass(frozen=True)
class Whole:
    parts: tuple[Part, ...]
    names: dict[str, float]
    spare: Part | None = None


MODEL = Whole((Part(np.arange(6, dtype=np.float16).reshape(2, 3).T),), {"é": 1.5})


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("stored") / "model"
    stored.save_model(path, MODEL)
    return path


def test_a_model_comes_back_as_it_was(saved):
    loaded = stored.load_model(saved, Whole)
    np.testing.assert_array_equal(loaded.parts[0].values, MODEL.parts[0].values, strict=True)
    assert (loaded.names, loaded.spare) == (MODEL.names, None)


@given(st.data())
def test_damage_anywhere_is_refused_or_harmless(saved, data):
    damaged = bytearray(saved.read_bytes())
    damaged[data.draw(st.integers(0, len(damaged) - 1))] ^= data.draw(st.integers(1, 255))
    path = saved.with_name("damaged")
    path.write_bytes(damaged[: data.draw(st.sampled_from([None, None, -1, 5]))])
    try:
        outcome = stored.fingerprint(stored.load_model(path, Whole))
    except InputError as error:
        outcome = str(error).partition(":")[0]
    assert outcome in (stored.fingerprint(MODEL), str(path))


def test_a_newer_format_and_another_kind_are_named(saved, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="holds a Whole; give a Backend"):
        stored.load_model(saved, Backend)
    with monkeypatch.context() as patch:
        patch.setattr(stored, "FORMAT_VERSION", 99)
        stored.save_model(tmp_path / "new", MODEL)
    with pytest.raises(InputError, match=r"format 99.*upgrade"):
        stored.load_model(tmp_path / "new", Whole)


@pytest.mark.parametrize(
    ("failure", "raised"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(28, "No space"), InputError)]
)
def test_a_failed_write_leaves_the_old_file_and_no_draft(tmp_path, failure, raised):
    (tmp_path / "out").write_text("old")

    def write():
        with replacing(tmp_path / "out") as draft:
            draft.write_text("half")
            raise failure

    with pytest.raises(raised):
        write()
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "old")]


def test_an_output_that_is_an_input_under_another_name_is_refused(tmp_path):
    (tmp_path / "in").touch()
    (tmp_path / "link").symlink_to(tmp_path / "in")
    with pytest.raises(InputError, match="also an input"):
        check_output(tmp_path / "link", [None, tmp_path / "in"])
