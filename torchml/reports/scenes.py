"""What an ICA learned from patches of pictures."""

from typing import Any

import pandas as pd

from torchml import files
from torchml.data import Data
from torchml.ica.base import ICA
from torchml.ica.lmica import LMICA
from torchml.plots import scenes as plots
from torchml.reports.report import Report
from torchml.scenes.edges import edge_statistics
from torchml.scenes.watching import CROP, as_images, mean_contrast, some_filters

CAPTIONS = {
    "filters.png": "Some of the filters, each scaled to its own peak. Natural scenes give short, oriented edges.",
    "edges.png": "Where the filters lie in the patch, which way they point, and how long and narrow they are.",
    "edges.csv": "Each filter's centre, length and width in pixels, and its orientation in radians.",
}


def scenes_report(model: ICA, training: Any, left_out: Any) -> Report:
    """The filters of a model that was fitted on the square patches `training`, and how sparse `left_out` ones are."""
    if isinstance(model, LMICA):
        model = model.fold()
    images = as_images(model.unmixing).cpu()
    edges = edge_statistics(images)
    table = pd.DataFrame(edges._asdict()).assign(length_to_width=edges.length / edges.width)
    sizes = table[["length", "length_to_width"]].agg(["mean", "median"]).to_dict()
    contrast = mean_contrast(model, Data.of(training).to(model.device))
    left_out_contrast = mean_contrast(model, Data.of(left_out).to(model.device))
    return Report(
        "Edge detectors",
        findings=[f"E[log cosh y] is {contrast:.4f} in training and {left_out_contrast:.4f} on other patches"],
        metrics={"components": len(images), **sizes, "contrast": contrast, "left_out_contrast": left_out_contrast},
        tables={"edges.csv": table.astype("float32").reset_index(names="component")},
        figures={
            "filters.png": plots.filters(some_filters(model).cpu(), crop=CROP),
            "edges.png": plots.edges({"Filters": (edges, images.shape[-1])}),
        },
        captions=dict(CAPTIONS),
        outputs={"filters.npy": lambda path: files.write_array(path, [images.numpy()], len(images))},
    )
