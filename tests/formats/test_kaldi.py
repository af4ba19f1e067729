import os
import struct
import threading
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samevoice import InputError, load_kaldi
from samevoice.formats import kaldi, kaldi_archives
from samevoice.formats.embeddings import Embeddings, read_embeddings, write_embeddings

#: The last three hold a joiner, a wide space and a line separator, which are letters to Kaldi.
IDS = ["007", "7", "NA", "nan", "1e3", "Дом/话者.wav", "a:1", "[x]", "می\u200cرود", "山田\u3000太郎", "a\u2028b"]


def binary(values, kind="F"):
    values = np.array(values, {"F": "<f4", "D": "<f8"}[kind])
    sizes = b"".join(struct.pack("<bi", 4, size) for size in values.shape)
    return f"{kind}{'VM'[values.ndim - 1]} ".encode() + sizes + values.tobytes()


FORMS = {
    "float": lambda row: b"\0B" + binary(row),
    "double": lambda row: b"\0B" + binary(row, "D"),
    "matrix": lambda row: b"\0B" + binary([row]),
    "text": lambda row: f" [ {' '.join(map(str, row))} ]\n".encode(),
}


@pytest.mark.parametrize("name", ["e.ark", "e.scp", "e.npz"])
def test_ids_stay_as_they_are(name, tmp_path):
    (folder := tmp_path / "мои файлы").mkdir()
    write_embeddings(folder / name, Embeddings(np.array(IDS), np.ones((len(IDS), 2))))
    assert read_embeddings(folder / name).ids.tolist() == IDS


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.sampled_from(list(FORMS)), st.integers(1, 12)), min_size=1, max_size=5), st.integers(1, 700)
)
def test_no_entry_is_lost_or_shifted_where_chunks_or_forms_change(tmp_path_factory, runs, chunk):
    folder, forms = tmp_path_factory.getbasetemp(), [form for form, count in runs for _ in range(count)]
    rng = np.random.default_rng(chunk)
    vectors = rng.normal(size=(len(forms), 6)).astype("<f4")
    vectors[:, 1:4] = np.frombuffer(b"x \0BFV \x04\x06\0\0\0", "<f4")  # values that look like the start of an entry
    ids, data, lines = [f"{'k' * (row % 5)}{row}" for row in range(len(forms))], b"", []
    for name, form, row in zip(ids, forms, vectors.tolist(), strict=True):
        lines.append(f"{name} mixed.ark:{len(data) + len(name) + 1}\n")
        data += f"{name} ".encode() + FORMS[form](row)
    order = rng.permutation(len(ids))[: len(ids) // 2 + 1]
    (folder / "mixed.ark").write_bytes(data)
    (folder / "mixed.scp").write_text("".join(lines[row] for row in order))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(kaldi_archives, "CHUNK_BYTES", chunk)
        patch.setattr(kaldi_archives, "ENTRY_BYTES", 200)
        for name, rows in (("mixed.ark", np.arange(len(ids))), ("mixed.scp", order)):
            found = read_embeddings(folder / name)
            assert found.ids.tolist() == [ids[row] for row in rows]
            assert found.vectors.tolist() == vectors[rows].tolist()


@pytest.mark.parametrize("form", FORMS)
def test_an_archive_cut_inside_an_entry_is_refused(form, tmp_path):
    entry = FORMS[form]([1, 2]).rstrip(b"\n")
    whole = b"a %sb %s" % (entry, entry)
    (tmp_path / "e.scp").write_text(f"a e.ark:2\nc e.ark:{len(whole) + 2}\n")
    for end in range(1, len(entry) + 2):
        (tmp_path / "e.ark").write_bytes(whole + (b"c " + entry)[:end])
        for name in ("e.ark", "e.scp"):
            with pytest.raises(InputError, match="cut short"):
                read_embeddings(tmp_path / name)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_an_archive_may_be_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    data = b"".join(b"%d %s" % (row, FORMS["text"]([row, 1])) for row in range(50))
    threading.Thread(target=(tmp_path / "pipe").write_bytes, args=[data], daemon=True).start()
    assert read_embeddings(tmp_path / "pipe").vectors[:, 0].tolist() == list(range(50))


def test_kaldis_way_of_naming_an_archive_gets_a_hint():
    with pytest.raises(InputError, match="without Kaldi's ark: or scp:"):
        read_embeddings("scp:xvector.scp")


MODEL = {
    "plda": b"\0B<Plda> " + b"".join(binary(part, "D") for part in ([0, 1], np.eye(2), [3, 2])) + b"</Plda> ",
    "mean.vec": b" [ 1 2 3 ]\n",
    "transform.mat": b"\0B" + binary([[1, 0, 2, 1], [0, 1, 1, 0]]),
}
TEXT_PLDA = b"<Plda>  [ 0 1 ]\n [\n  1 0 \n  0 1 ]\n [ 3 2 ]\n</Plda> "


def scores(folder, changes):
    for name, data in (MODEL | changes).items():
        (folder / name).write_bytes(data)
    return load_kaldi(folder).score(np.eye(3), np.eye(3))


@pytest.mark.parametrize(
    "changes",
    [
        {"plda": TEXT_PLDA},
        {"plda": b"\xef\xbb\xbf" + TEXT_PLDA.replace(b"\n", b"\r\n"), "mean.vec": b"\xef\xbb\xbf[1 2 3]"},
        {"transform.mat": b"[ 1 0 2 1\n 0 1 1 0 ]"},
        {"transform.mat": b"[ 1 0 2 1 ; 0 1 1 0 ]"},
    ],
    ids=["text", "windows", "first row beside the bracket", "semicolon"],
)
def test_every_form_of_a_model_gives_the_same_scores(changes, tmp_path):
    assert scores(tmp_path, changes).tolist() == scores(tmp_path, {}).tolist()


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("plda", MODEL["plda"][:-4], "cut short"),
        ("plda", b"\0B<Plda> DV " + struct.pack("<bi", 4, 2**31 - 1), "cut short"),
        ("plda", b"\0B<Plda2> ", "not a Kaldi PLDA"),
        ("plda", TEXT_PLDA.replace(b"3 2", b"3 nan"), "numbers under"),
        ("mean.vec", b"[ 1 2 1e300 ]", "numbers under"),
        ("mean.vec", b"", "cut short"),
        ("transform.mat", b"[ 1 0 2 1 ; 0 1 ]", "cut short"),
        ("transform.mat", bytes(2000), "over the limit"),
    ],
)
def test_a_bad_model_file_is_named_with_its_fault(name, data, words, tmp_path, monkeypatch):
    monkeypatch.setattr(kaldi, "MAX_MODEL_BYTES", 1000)
    with pytest.raises(InputError, match=f"{name}: .*{words}"):
        scores(tmp_path, {name: data})


def test_a_broken_link_is_not_taken_for_a_step_left_out(tmp_path):
    (tmp_path / "plda").write_bytes(MODEL["plda"])
    (tmp_path / "mean.vec").symlink_to(tmp_path / "gone")
    with pytest.raises(InputError, match=r"mean\.vec: .*broken link"):
        load_kaldi(tmp_path)


@settings(max_examples=200)
@given(
    st.sampled_from([*MODEL.items(), ("plda", TEXT_PLDA)]),
    st.integers(0, 999),
    st.integers(0, 4),
    st.binary(max_size=4),
)
def test_a_damaged_model_gives_finite_scores_or_is_refused(tmp_path_factory, file, at, cut, patch):
    name, data = file
    at %= len(data)
    with suppress(InputError):
        assert np.isfinite(scores(tmp_path_factory.getbasetemp(), {name: data[:at] + patch + data[at + cut :]})).all()
