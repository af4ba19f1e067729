import contextlib

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samevoice.errors import InputError
from samevoice.formats.numbering import number_ids
from samevoice.formats.scores import join, read_key
from samevoice.formats.trials import TrialList, labels_of, read_score_table, read_trials, write_scores, write_trials

TRIALS = [("007", "NA", True, 1.5), ("007", "b/1.wav", False, -2.25), ("NA", "007", True, 3.0)] * 2


@pytest.fixture
def saved(tmp_path):
    def save(content, name="list"):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return tmp_path / name

    return save


def lines(pattern, trials=TRIALS):
    """`r`, `p` and `s` are a trial's sides and score; `bit`, `word`, `truth` and `c` other spellings."""
    return "".join(
        pattern.format(
            r=r, p=p, s=s, c=str(s).replace(".", ","), bit=int(t), word="target" if t else "nontarget", truth=t
        )
        + "\n"
        for r, p, t, s in trials
    )


def pairs(trials):
    return [(trials.ids[r], trials.ids[p]) for r, p in zip(trials.reference, trials.probe, strict=True)]


@pytest.mark.parametrize(
    "content",
    [
        lines("{r} {p} {word}"),
        lines("{bit} {r} {p}"),
        lines("{r} {p} {bit}"),
        lines("{r} {p}\t{word}"),
        lines("{r},{p},{truth}").replace("True", "TRUE"),
        lines("{r};{p};{word}").replace("target", "Target"),
        "modelid\tsegmentid\tside\ttargettype\n" + lines("{r}\t{p}\ta\t{word}"),
        "Label,Probe,Reference\n" + lines("{bit},{p},{r}"),
        "utt1,utt2,label\n" + lines("{r},{p},{bit}"),
        "left,right,label\n" + lines("{r},{p},{bit}"),
    ],
    ids=lambda content: content.split("\n")[0],
)
def test_every_trial_layout_gives_the_same_trials(saved, content):
    trials = read_trials(saved(content))
    assert trials.ids == ["007", "NA", "b/1.wav"]
    assert pairs(trials) == [trial[:2] for trial in TRIALS]
    assert trials.labels.tolist() == [trial[2] for trial in TRIALS]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("0 1\n1 0\n", [("0", "1"), ("1", "0")]),
        ("enrol.wav test.wav\nref.wav probe.wav\n", [("enrol.wav", "test.wav"), ("ref.wav", "probe.wav")]),
        ("x^ b\n", [("x^", "b")]),
        ("\ufeffa b\r\n\ufeffa c\r\n", [("a", "b"), ("a", "c")]),
        ("utt1 utt2 target\n", [("utt1", "utt2")]),
        ("1 1 2\n0 1 3\n0 0 1\n", [("1", "2"), ("1", "3"), ("0", "1")]),
        ("1 2 target\n0 2 nontarget\n", [("1", "2"), ("0", "2")]),
        ("my a.wav\tmy b.wav\n", [("my a.wav", "my b.wav")]),
        ("1 my a.wav my own b.WAV\n0 c.wav d e.flac\n", [("my a.wav", "my own b.WAV"), ("c.wav", "d e.flac")]),
        ("1 a.wav b.wav\n" * 200 + "0 a.wav c d.wav\n", [("a.wav", "b.wav")] * 200 + [("a.wav", "c d.wav")]),
        ("Ng,A/1.wav Ng,A/2.wav target\n", [("Ng,A/1.wav", "Ng,A/2.wav")]),
    ],
    ids=range(11),
)
def test_awkward_ids_are_kept_whole(saved, content, expected):
    assert pairs(read_trials(saved(content))) == expected


@pytest.mark.parametrize(
    ("content", "labelled"),
    [
        (lines("{r} {p} {s}"), False),
        (lines("{s} {r} {p}"), False),
        (lines("{r} {p} {c}"), False),
        (lines("{r};{p};{c}"), False),
        (lines('{r},{p},"{c}"'), False),
        (lines("{r} {p}\t{s}"), False),
        ("modelid\tsegmentid\tside\tLLR\n" + lines("{r}\t{p}\ta\t{s}"), False),
        (lines("{r} {p} {s} {word}"), True),
        (lines("{r} {p} {s} {word} 0.3 21.5"), True),
        (lines("{r} {p} {bit} {s}"), True),
        (lines("{bit} {r} {p} {s}"), True),
        (lines("{s} {word}"), True),
        (lines("{bit} {s}").replace("0 ", "-1 "), True),
        ('"model" "test" "score" "target"\n' + lines('"{r}" "{p}" {s} {truth}'), True),
    ],
    ids=lambda value: str(value).split("\n")[0],
)
def test_every_score_layout_gives_the_same_scores(saved, content, labelled):
    table = read_score_table(saved(content))
    assert table.numbers("score").tolist() == [trial[3] for trial in TRIALS]
    if "probe" in table:
        assert table.rows["reference", "probe"].rows() == [trial[:2] for trial in TRIALS]
    assert labels_of(table).tolist() == [trial[2] for trial in TRIALS] if labelled else labels_of(table) is None


@pytest.mark.parametrize(
    "content",
    [
        "7 7 x 0.5\n7 8 y -1\n",
        "7 m 7 x 0.5\n7 m 8 y -1\n",
        "bio_ref_subject_id,probe_subject_id,probe_key,probe_attack_type,score\n7,7,0,,0.5\n7,8,1,,-1\n",
    ],
)
def test_in_bob_lists_equal_subjects_make_a_target(saved, content):
    table = read_score_table(saved(content))
    assert (labels_of(table).tolist(), table.numbers("score").tolist()) == ([True, False], [0.5, -1])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a b 0.5\na c nan\n", "line 2 has 'nan' as its score"),
        ("a b 0.5\na c 1\na d oops\n", "line 3 has 'oops' as its score"),
        ("a b 0.5 target\na c 1 nontarget\na d 2 maybe\n", "line 3 has the label 'maybe'"),
        ("a b target\n", "line 1 is 'a b target'"),
        ("100 101 7\n102 101 9\n", "could be `reference probe score` or `score reference probe`"),
    ],
)
def test_a_doubtful_score_list_is_refused(saved, content, message):
    def read(path):
        table = read_score_table(path)
        return table.numbers("score"), labels_of(table)

    with pytest.raises(InputError, match=message):
        read(saved(content))


def test_labels_that_could_be_at_either_end_are_refused(saved):
    with pytest.raises(InputError, match="could be"):
        read_trials(saved("1 5 0\n0 5 1\n"))


some_ids = st.lists(
    st.text("ab07 \",;|\t#é.-'", min_size=1, max_size=6).filter(str.strip), min_size=2, max_size=4, unique=True
)


@settings(max_examples=50)
@given(some_ids, st.sampled_from(["list", "list.gz"]))
def test_what_is_written_reads_back(tmp_path_factory, ids, name):
    path, order = tmp_path_factory.getbasetemp() / name, np.arange(len(ids))
    trials, scores = TrialList(ids, order, order[::-1], order % 2 == 0), np.float32(order / 3 - 1e-7)
    write_trials(path, trials)
    assert pairs(read_trials(path)) == pairs(trials)
    assert np.array_equal(read_trials(path).labels, trials.labels)
    write_scores(path, trials, scores)
    assert read_score_table(path).rows["reference", "probe"].rows() == pairs(trials)
    assert np.array_equal(np.float32(read_score_table(path).numbers("score")), scores)


def test_a_list_named_csv_is_csv_whose_ids_stay_text(tmp_path):
    trials = TrialList(["=1+1", "a, b"], np.array([0]), np.array([1]))
    write_scores(tmp_path / "list.csv", trials, np.array([-0.5]))
    assert (tmp_path / "list.csv").read_text() == 'reference,probe,score\n\'=1+1,"a, b",-0.5\n'
    assert pairs(read_trials(tmp_path / "list.csv")) == pairs(trials)


def test_a_label_that_the_sample_of_rows_misses_is_still_read(saved):
    rows = ["a b target", "a c nontarget"] * 3000
    rows[1] = "a b TRUE"
    assert read_trials(saved("\n".join(rows))).labels.tolist() == [True, True] + [True, False] * 2999


def test_many_ids_are_numbered_in_order_of_appearance():
    cells = [f"id{number}" for number in np.random.default_rng(0).integers(20_000, size=70_000)]
    ids, codes = number_ids(pl.Series(cells[:30_000]), pl.Series(cells[30_000:]))
    assert ids.to_list() == list(dict.fromkeys(cells))
    assert [ids.gather(side).to_list() for side in codes] == [cells[:30_000], cells[30_000:]]


def test_an_id_with_a_line_break_is_not_written(tmp_path):
    with pytest.raises(InputError, match="line break"):
        write_trials(tmp_path / "list", TrialList(["a\nb"], np.array([0]), np.array([0])))
    assert not list(tmp_path.iterdir())


@settings(max_examples=150)
@given(st.lists(st.sampled_from([*'a01,; \t"\n\n', "0.5", "target", "score", "probe"]), max_size=25).map("".join))
def test_any_text_is_read_or_refused(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "fuzzed"
    path.write_bytes(content.encode())
    with contextlib.suppress(InputError):
        assert len(read_trials(path)) > 0
    with contextlib.suppress(InputError):
        assert np.isfinite(read_score_table(path).numbers("score")).all()


def test_scores_join_a_key_by_id_and_extra_ones_are_reported(saved, caplog):
    key = read_key(saved("a b target\nb a nontarget\na b target\n", "key"))
    scored = join(read_score_table(saved("x y 9.5\nb a -1.5\na b 2.5\na b 2.5000001\n")), key)
    assert scored.scores == pytest.approx([2.5, -1.5, 2.5])
    assert "1 of its 4 scores" in caplog.text


def test_the_side_of_a_nist_trial_is_part_of_its_identity(saved):
    key = read_key(saved("modelid,segmentid,side,targettype\nm,s,a,target\nm,s,b,nontarget\n", "key"))
    assert join(read_score_table(saved("modelid,segmentid,side,LLR\nm,s,b,-1\nm,s,a,2\n")), key).scores.tolist() == [
        2,
        -1,
    ]


@pytest.mark.parametrize(
    ("key", "scores", "message"),
    [
        ("a b 1\na c 0\n", "a b 0.5\n", "no score for 1 of the 2 trials .* `a c` on line 2"),
        ("a b 1\na c 0\n", "b a 0.5\nc a 0.1\n", "sides are swapped"),
        ("a b 1\na c 0\n", "a b 0.5\na c 0.1\na b 0.6\n", "list: line 3 repeats `a b` from line 1 with another score"),
        ("a b 1\na b 0\n", "a b 0.5\n", "key: line 2 repeats `a b` from line 1 with another label"),
        ("a b\n", "a b 0.5\n", "key: has no labels"),
    ],
)
def test_a_join_that_would_guess_is_refused(saved, key, scores, message):
    with pytest.raises(InputError, match=message):
        join(read_score_table(saved(scores)), read_key(saved(key, "key")))
