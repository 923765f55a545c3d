import json
import os
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import torchml
from torchml import reports
from torchml.cli import main
from torchml.files.images import list_images
from torchml.vision.drawn import KINDS, draw_leaf


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with classes, awkward names, a truncated file and clutter, and its run."""
    root = tmp_path_factory.mktemp("images")
    folder = root / "leaves"
    for kind in KINDS:
        (folder / kind).mkdir(parents=True)
        for seed, name in enumerate(["a.png", "b.JPG", "c.tif", "$x_ 葉.png", "e.webp"]):
            draw_leaf(kind, seed, side=140 + 20 * seed).save(folder / kind / name)
    draw_leaf("lobed", 9).save(folder / "=1+1.png")
    (folder / "lobed" / "cut.jpg").write_bytes((folder / "lobed" / "b.JPG").read_bytes()[:1500])
    (folder / "Thumbs.db").write_bytes(b"\0" * 9)
    with pytest.warns(UserWarning, match="cut.jpg"):
        model = torchml.fit(torchml.ImageClusterer(4), folder)
    assert main(["images", str(folder), "--clusters", "4", "--out", str(root / "run")]) == 0
    return folder, root / "run", model


def test_a_run_has_a_row_for_each_picture_and_its_figures(trained):
    folder, run, model = trained
    table, metrics = pd.read_csv(run / "assignments.csv"), json.loads((run / "metrics.json").read_text())
    assert table["file"].tolist() == ["'=1+1.png"] + [p.relative_to(folder).as_posix() for p in list_images(folder)[1:]]
    assert table["cluster"].tolist() == model.place(model.known)[1].tolist()
    assert table.query("cluster == -1 and unit == -1")["file"].tolist() == metrics["unreadable"] == ["lobed/cut.jpg"]
    assert [metrics[name] for name in ("classes", "accuracy", "nmi", "tpr", "fpr", "tnr", "fnr")] == [
        4,
        1,
        1,
        1,
        0,
        1,
        0,
    ]
    assert sorted(path.stem for path in run.glob("*.png")) == [*(f"cluster-0{n}" for n in range(4)), "mosaic"]
    (sprite,) = run.glob("tensorboard/**/sprite.png")
    assert Image.open(sprite).size == (5 * 48, 5 * 48)
    assert len(sprite.with_name("metadata.tsv").read_text().splitlines()) == 21
    assert os.fsencode(folder.parent.name) not in (run / "model.safetensors").read_bytes()


def test_apply_repeats_the_run_and_lists_similar_pictures(trained, tmp_path, capsys):
    folder, run, _ = trained
    assert main(["apply", str(run), str(folder), "--similar", "2", "--out", str(tmp_path)]) == 0
    table, columns = pd.read_csv(tmp_path / "assignments.csv"), ["file", "unit", "cluster"]
    assert table[columns].equals(pd.read_csv(run / "assignments.csv")[columns])
    assert table["similar_1"].fillna("lobed/cut.jpg").equals(table["file"]) and table.columns[-1] == "similarity_2"
    assert "cut.jpg" in capsys.readouterr().err


def test_apply_places_a_new_picture(trained, tmp_path):
    draw_leaf("toothed", 50).save(new := tmp_path / "new.png")
    assert main(["apply", str(trained[1]), str(new), "--out", str(tmp_path / "out")]) == 0
    assert pd.read_csv(tmp_path / "out" / "assignments.csv")["similar_1"][0].startswith("toothed/")


def test_a_flat_folder_with_a_name_that_is_not_unicode(tmp_path):
    for kind in KINDS:
        try:
            draw_leaf(kind, 0).save(tmp_path / os.fsdecode(kind.encode() + b"\xe9.png"))
        except OSError:
            pytest.skip("this file system takes Unicode names only")
    assert main(["images", str(tmp_path), "--features", "paper", "--out", str(tmp_path / "run")]) == 0
    assert "accuracy" not in json.loads((tmp_path / "run" / "metrics.json").read_text())
    assert pd.read_csv(tmp_path / "run" / "assignments.csv")["file"][0] == r"lobed\xe9.png"


def test_bad_input_ends_with_its_cause(trained, tmp_path, capsys):
    folder, run, _ = trained
    (tmp_path / "empty.png").touch()
    for arguments, cause in [
        (["images", tmp_path / "nowhere"], "is not a folder"),
        (["images", tmp_path], "none of the 1 pictures can be read"),
        (["images", folder, "--clusters", 50], "there are 21"),
        (["apply", run, tmp_path / "nowhere.png"], "does not exist"),
        (["apply", run, folder / "Thumbs.db"], "takes pictures"),
    ]:
        assert main([*map(str, arguments), "--out", str(tmp_path / "out")]) == 1
        assert cause in capsys.readouterr().err.splitlines()[-1]
        assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("sort", ["copy", "link"])
def test_files_are_sorted_into_folders_and_the_originals_stay(shell, sort):
    originals = {path: path.read_bytes() for path in list_images("pictures")}
    for size in (3, 2):
        shell.succeeds(f"images pictures --clusters {size} --sort {sort} --out run --overwrite")
    table = pd.read_csv("run/assignments.csv")
    assert sorted(path.name for path in Path("run/clusters").iterdir()) == ["00", "01"]
    for cluster, names in table.groupby("cluster")["file"]:
        placed = list(Path(f"run/clusters/{cluster:02}").iterdir())
        assert sorted(path.read_bytes() for path in placed) == sorted(originals[Path("pictures", n)] for n in names)
        assert all(path.is_symlink() == (sort == "link") for path in placed)
    assert all(path.read_bytes() == content for path, content in originals.items())

    Image.effect_noise((64, 64), 90).save("noise.png")
    for _ in range(2):
        shell.succeeds(f"apply run noise.png pictures/lobed/0.png --sort {sort} --out new --overwrite")
    assert Path("new/clusters/unassigned/noise.png").exists()
    metrics = json.loads(Path("new/metrics.json").read_text())
    assert metrics["unlike"] == ["noise.png"] and metrics["unreadable"] == []


@pytest.mark.parametrize("sort", ["copy", "link"])
def test_overwriting_never_takes_the_only_copy_of_a_picture(trained, shell, sort):
    apply = f"apply {trained[1]} pictures/lobed/0.png --sort {sort} --out new --overwrite"
    shell.succeeds(apply)
    (placed,) = Path("new/clusters").glob("*/0.png")
    placed.unlink()  # as an editor saves
    Image.new("RGB", (9, 9)).save(placed)
    assert "would be lost" in shell.fails(apply)
    placed.unlink()

    shell.succeeds(apply.replace(sort + " --out", "copy --out"))
    Path("pictures/lobed/0.png").unlink()
    assert "would be lost" in shell.fails("text texts.csv --out new --overwrite") and placed.is_file()


def test_a_run_among_the_pictures_is_not_taken_for_them(trained, shell):
    pictures = list_images("pictures")
    shell.succeeds(f"apply {trained[1]} pictures --sort copy --out pictures")
    assert list_images("pictures") == pictures


def test_a_copy_never_goes_through_an_earlier_link_and_the_page_lists_the_folder(tmp_path):
    def sort(content, link):
        (tmp_path / content).mkdir()
        paths = [tmp_path / content / f"{number}.png" for number in range(50)]
        for path in paths:
            path.write_text(content)
        report = reports.Report("", tables={"assignments.csv": pd.DataFrame({"cluster": [0] * len(paths)})})
        reports.sorted_folders(report, paths, link)
        report.save(tmp_path / "out")

    sort("first", link=True)
    page = (tmp_path / "out" / "report.html").read_text()
    assert "clusters/" in page and "7.png" not in page
    with pytest.raises(ValueError, match="exists"):
        sort("second", link=False)
    assert (tmp_path / "first" / "0.png").read_text() == "first"
