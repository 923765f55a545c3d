"""Selectors of format 1, which took numbers only."""

from torch import Tensor

from torchml.tables.preparer import TablePreparer


def add_preparer(tensors: dict[str, Tensor]) -> None:
    """Give the tensors a preparer that leaves every column as it is, and nothing for what the joint rule finds."""
    if "gains" in tensors or "scores" not in tensors:
        return
    preparer = TablePreparer().to(tensors["scores"].dtype)
    if len(tensors["scores"]):
        preparer.keep(column_names=tensors["column_names"])
        preparer.lay_out([None] * len(tensors["scores"]))
    tensors.update(preparer.state_dict(prefix="preparer."))
    tensors["gains"] = tensors["scores"][:0]
    tensors.update(dict.fromkeys(("selected_categories", "repeats", "partners"), tensors["selected"][:0]))
