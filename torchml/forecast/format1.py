"""A forecaster of format 1 is today's with `robust=False`: dedicated models alone, and even intervals."""

import torch
from torch import Tensor

from torchml.learned import decode, encode


def migrate(tensors: dict[str, Tensor]) -> None:
    if "shares" not in tensors:
        return
    old = {name: tensors.pop(name) for name in list(tensors) if name not in ("plan", "column_names")}
    plan = decode(tensors["plan"])
    if plan is None:  # a checkpoint from before the search had ended
        tensors["predictor.intervals.quantiles"] = tensors["predictor.intervals.powers"] = old["shares"]
        return
    quantiles, recent = old.pop("intervals.quantiles"), old.pop("intervals.recent")
    tensors["predictor.intervals.quantiles"] = torch.stack([-quantiles, quantiles])
    tensors["predictor.intervals.powers"] = old.pop("intervals.power")[None]
    old["usual"] = old.pop("intervals.usual")
    old["extremes"] = recent.new_empty(0)
    old.pop("intervals.column_names", None)
    tensors.update({f"predictor.dedicated.{name}": tensor for name, tensor in old.items()})
    dedicated = {"parts": plan["parts"], "recent": len(recent), "span": plan["span"]}
    tensors["plan"] = encode({"n_columns": quantiles.shape[2], "cycles": plan["cycles"], "dedicated": dedicated})
