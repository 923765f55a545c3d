import json

import numpy as np
import pandas as pd
import pytest
import torch

import torchml
from tests.som.test_som import blobs
from torchml.cli import main
from torchml.plots import maps
from torchml.scores import Matching
from torchml.som.lattice import Lattice


def test_a_table_with_gaps_is_mapped_filled_and_applied(tmp_path, capsys):
    x, kinds = blobs(300)
    table = pd.DataFrame(x.double() * torch.tensor([1, 1e3, 1e-2]), columns=["a", "$b_", "c"]).round(4)
    table.iloc[5:40:3, 0] = table.iloc[2] = np.nan
    raw = torch.tensor(table.to_numpy())
    table = table.assign(note="=1+1", kind=kinds)
    table.to_csv(tmp_path / "in.csv", index=False)
    run, again = tmp_path / "run", tmp_path / "again"
    assert main(["som", str(tmp_path / "in.csv"), "--shape", "6x8", "--label", "kind", "--out", str(run)]) == 0
    found, metrics = pd.read_csv(run / "assignments.csv"), json.loads((run / "metrics.json").read_text())
    assert Matching.of(kinds, found["cluster"]).accuracy > 0.97 and found["unit"][2] == found["cluster"][2] == -1
    assert (found["note"] == "'=1+1").all() and (found["map_row"] * 8 + found["map_column"] == found["unit"]).drop(
        2
    ).all()
    assert torchml.load(run / "model.safetensors").predict(raw).tolist() == found["unit"].tolist()
    assert pd.read_csv(run / "imputed.csv")["a"].isna().tolist() == [row == 2 for row in range(300)]
    assert metrics["imputation_rmse"] < metrics["column_mean_rmse"]
    assert {path.stem for path in run.glob("*.png")} == {"u_matrix", "planes", "hits", "clusters", "classes"}

    table[table.columns[::-1]].to_csv(tmp_path / "new.csv", index=False)
    assert main(["apply", str(run), str(tmp_path / "new.csv"), "--out", str(again)]) == 0
    pd.testing.assert_frame_equal(pd.read_csv(again / "assignments.csv")[found.columns], found)
    table.drop(columns="c").to_csv(tmp_path / "new.csv", index=False)
    assert main(["apply", str(run), str(tmp_path / "new.csv"), "--out", str(tmp_path / "no")]) == 1
    assert "'c'" in capsys.readouterr().err


@pytest.mark.parametrize(("options", "words"), [(["--shape", "big"], "20x30"), (["--shape", "99999x99999"], "memory")])
def test_bad_options_end_in_one_line(tmp_path, capsys, options, words):
    np.save(tmp_path / "x.npy", blobs(50)[0])
    assert main(["som", str(tmp_path / "x.npy"), "--out", str(tmp_path / "run"), *options]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line


@pytest.mark.parametrize("topology", ["hexagonal", "triangular"])
def test_drawn_cells_share_an_edge_with_their_neighbours_only(topology):
    lattice = Lattice((5, 4), topology)
    paths = maps.u_matrix(lattice, torch.arange(20.0)).axes[0].collections[0].get_paths()
    corners = [set(map(tuple, path.vertices.round(5))) for path in paths]
    sharing = [[a, b] for a in range(20) for b in range(20) if len(corners[a] & corners[b]) == 2]
    assert sharing == lattice.links.T.tolist()
