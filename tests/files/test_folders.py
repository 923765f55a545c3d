"""A run owns what it wrote and nothing else, wherever it is stopped."""

import json
import os
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from torchml.errors import InputError
from torchml.files.folders import RunFolder
from torchml.files.journal import JOURNAL

RESULTS = ["model.safetensors", "sources.csv", "sheets/0.png", "a/b/c.csv"]
LOOK_LIKE_OURS = [
    *RESULTS,
    "metrics.json",
    "notes.txt",
    "sheets/mine.png",
    "sheets",
    ".partial/notes.txt",
    ".torchml-work-0/new/sources.csv",
    "tensorboard/net/events.out.tfevents.1",
    "tensorboard/events.out.tfevents.2",
    "tensorboard/hparams.yaml",
    "tensorboard/checkpoint.ckpt",
    "tensorboard/00007/units/tensors.tsv",
    "tensorboard/torchml-2/hparams.yaml",
    "tensorboard/torchml-3/notes.txt",
]


@pytest.fixture(autouse=True)
def _without_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: None)


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def run(path, mark, results=RESULTS, then=None, **options):
    """What a command does to its folder. Every file that it writes holds `mark`."""
    folder = RunFolder(path, **options)
    with folder.opened():
        log_dir = folder.log_dir("tensorboard")
        for name in [f"events.out.tfevents.{mark}", "hparams.yaml", "checkpoint.ckpt"]:
            put(log_dir / name, mark)
        if then:
            raise then
        put(log_dir / "00007/units/tensors.tsv", mark)
        (log_dir / "checkpoint.ckpt").unlink()
        for name in results:
            put(folder.staging / name, mark)
        folder.publish(lambda path, listed: put(path, json.dumps({"command": mark, **listed})))


class Killed(BaseException):
    pass


@contextmanager
def stopped_at(step, error):
    """Raise `error` at a change to the disk. A killed process changes nothing after that, so cannot tidy up."""
    changes = []

    def failing(function):
        def change(*arguments, **options):
            changes.append(function)
            if len(changes) == step or (len(changes) > step and error is Killed):
                raise error
            return function(*arguments, **options)

        return change

    with pytest.MonkeyPatch.context() as patch, suppress(error, InputError):
        for name in ("replace", "unlink", "mkdir", "rmdir"):
            patch.setattr(os, name, failing(getattr(os, name)))
        yield changes


ATTEMPT = st.fixed_dictionaries(
    {
        "saved": st.lists(st.sampled_from(LOOK_LIKE_OURS), max_size=3),
        "results": st.lists(st.sampled_from(RESULTS), unique=True),
        "option": st.sampled_from([{}, {"overwrite": True}, {"overwrite": True}, {"resume": True}]),
        "step": st.integers(1, 90),
        "error": st.sampled_from([Killed, KeyboardInterrupt, PermissionError, OSError]),
    }
)


@settings(max_examples=50)
@given(st.lists(ATTEMPT, min_size=2, max_size=5))
def test_whatever_a_folder_holds_and_wherever_runs_stop_the_users_files_stay(attempts):
    with tempfile.TemporaryDirectory() as temporary:
        folder, own, is_tidy = Path(temporary), {}, True
        for number, attempt in enumerate(attempts):
            for name in attempt["saved"]:
                # Nobody can tell whose a file is that takes one of a killed run's own names.
                if (is_tidy or "notes" in name or "/net/" in name) and not (folder / name).exists():
                    with suppress(OSError):
                        put(folder / name, "mine")
                        own[name] = "mine"
            with stopped_at(attempt["step"], attempt["error"]):
                run(folder, f"run{number}", attempt["results"], **attempt["option"])
            is_tidy = not (folder / JOURNAL).exists() or not json.loads((folder / JOURNAL).read_text())["work"]
            assert own.items() <= contents(folder).items()


@pytest.mark.parametrize(("error", "stride"), [(Killed, 2), (KeyboardInterrupt, 7), (PermissionError, 5)])
def test_wherever_a_run_stops_the_results_are_all_old_or_all_new_and_resuming_finishes(error, stride, tmp_path):
    old, new = RESULTS[:3], RESULTS[1:]
    for step in range(1, 1000, stride):
        folder = tmp_path / str(step)
        run(folder, "old", old)
        before = contents(folder)
        with stopped_at(step, error) as changes:
            run(folder, "new", new, overwrite=True)
        visible = {name: text for name, text in contents(folder).items() if name in RESULTS}
        assert len(set(visible.values())) <= 1
        if error is Killed:  # the next run takes back a publication that was cut short, even if it is refused
            with pytest.raises(InputError):
                run(folder, "refused")
            visible = {name: text for name, text in contents(folder).items() if name in RESULTS}
        assert before.items() <= contents(folder).items() or visible == dict.fromkeys(new, "new")

        run(folder, "last", new, **{"resume" if (folder / JOURNAL).exists() else "overwrite": True})
        left = {name: text for name, text in contents(folder).items() if not name.startswith(".")}
        listed = json.loads(left.pop("metrics.json"))
        assert sorted(left) == sorted(listed["results"] + listed["logs"]) and "old" not in left.values()
        if len(changes) < step:
            break
    assert step > 30


def test_logs_end_up_in_their_usual_place_unless_the_user_has_logs_there(tmp_path):
    run(tmp_path, "old")
    run(tmp_path, "new", overwrite=True)
    assert contents(tmp_path)["tensorboard/hparams.yaml"] == "new" and not list(tmp_path.rglob("torchml-*"))
    put(tmp_path / "tensorboard/events.out.tfevents.mine", "mine")
    run(tmp_path, "newer", overwrite=True)
    assert contents(tmp_path)["tensorboard/torchml-2/hparams.yaml"] == "newer"
    assert "new" not in contents(tmp_path).values()


def test_a_checkpoint_survives_an_overwrite_that_fails_before_it_has_its_own(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, "first", then=KeyboardInterrupt)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="typo"), RunFolder(tmp_path, overwrite=True).opened():
        raise InputError("a typo")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("spelling", ["run/sources.csv", "run/sheets/../sources.csv", "link.csv", "run/sheets", "run"])
def test_an_input_is_never_replaced_however_it_is_named(spelling, tmp_path):
    run(tmp_path / "run", "old")
    (tmp_path / "link.csv").symlink_to(tmp_path / "run" / "sources.csv")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="is an input"):
        run(tmp_path / "run", "new", [], overwrite=True, inputs=[tmp_path / spelling])
    assert contents(tmp_path) == before


def test_a_list_of_results_reaches_nothing_outside_the_folder(tmp_path):
    put(tmp_path / "outside" / "thesis.txt", "mine")
    names = ["../outside/thesis.txt", str(tmp_path / "outside" / "thesis.txt"), "link/thesis.txt", "..", "link"]
    put(tmp_path / "run" / "metrics.json", json.dumps({"command": "ica", "results": names}))
    (tmp_path / "run" / "link").symlink_to(tmp_path / "outside")
    run(tmp_path / "run", "new", overwrite=True)
    for journal in {"logs": names[:1]}, {"work": "../outside"}, {"moves": [["a", names[0]]]}, ["not a journal"]:
        put(tmp_path / "run" / JOURNAL, json.dumps(journal))
        with pytest.raises(InputError, match="damaged"):
            run(tmp_path / "run", "new", overwrite=True)
    assert contents(tmp_path / "outside") == {"thesis.txt": "mine"}
