"""What the layers share: features on any dimension, and sums over the processes of a job."""

from collections.abc import Callable
from typing import Any, Self

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.utils.module_tracker import ModuleTracker

from torchml import checks
from torchml.errors import InputError

HALF_TYPES = (torch.float16, torch.bfloat16)

COMPARED_ROWS = 4  # tell one batch from another
REPLAY_TOLERANCE = 0.05  # of their size: half precision may round a repeated batch in another way


class Layer(nn.Module):
    """Every position of the input but that along `dim` is a row. All that is learned is in buffers of fixed sizes."""

    def __init__(self, n_features: int, dim: int, momentum: float, sync: bool) -> None:
        super().__init__()
        self.n_features = checks.count("n_features", n_features)
        self.dim = dim
        self.momentum = checks.positive("momentum", momentum, at_most=1)
        self.sync = sync
        self.n_batches = nn.Buffer(torch.tensor(0))
        self._latest_rows: Tensor | None = None  # no buffer, since each process has its own

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Every cast comes through here. The buffers stay in float32 or better: half types cannot hold their sums."""

        def without_halving(tensor: Tensor) -> Tensor:
            converted = fn(tensor)
            is_halved = converted.dtype in HALF_TYPES
            return tensor.to(converted.device, torch.float32) if is_halved else converted

        return super()._apply(without_halving, recurse)

    def rows_of(self, x: Tensor) -> tuple[Tensor, torch.Size]:
        """(rows, features) in float32 or better, and the shape that the rows have in `x`."""
        if not -checks.tensor(x).ndim <= self.dim < x.ndim or x.shape[self.dim] != self.n_features:
            shape = tuple(x.shape)
            raise InputError(f"the layer takes {self.n_features} features on dim={self.dim}, but x has shape {shape}")
        if not x.is_floating_point():
            raise InputError(f"the layer takes floats, not {x.dtype}: pass x.float()")
        last = x.movedim(self.dim, -1)
        return last.reshape(-1, self.n_features).to(torch.promote_types(x.dtype, torch.float32)), last.shape[:-1]

    def like(self, x: Tensor, rows: Tensor, positions: torch.Size) -> Tensor:
        """`rows` in the layout and type of `x`. They are contiguous if `x` is, so that `view` works on them."""
        outputs = rows.to(x.dtype).reshape(*positions, rows.shape[-1]).movedim(-1, self.dim)
        return outputs.contiguous() if x.is_contiguous() else outputs

    def is_new_batch(self, rows: Tensor) -> bool:
        """False for a replay, in a layer whose output depends on what it has learned. It can repeat only the latest."""
        if torch.compiler.is_compiling():
            return True
        own, latest = rows[-COMPARED_ROWS:].detach(), self._latest_rows
        if not is_replay():
            self._latest_rows = own.clone()
            return True
        if latest is not None and (own.shape != latest.shape or own.dist(latest) > REPLAY_TOLERANCE * own.norm()):
            raise InputError(
                f"the {type(self).__name__} has learned from another batch since, so a checkpoint cannot repeat this "
                "one: join the batches into one call, or move the layer out of the checkpoint"
            )
        return False

    @property
    def is_shared(self) -> bool:
        return self.sync and dist.is_available() and dist.is_initialized() and dist.get_world_size() > 1

    def total(self, own: Tensor) -> Tensor:
        return sum_over_ranks(own) if self.is_shared else own

    def extra_repr(self) -> str:
        return f"{self.n_features}, dim={self.dim}, momentum={self.momentum:g}"


def is_replay() -> bool:
    """Whether the backward pass is calling the layer, as `torch.utils.checkpoint` does. The batch is then not new."""
    return not torch.compiler.is_compiling() and ModuleTracker().is_bw


def learned(start: Tensor, persistent: bool = True) -> Tensor:
    """A buffer in float32 or better, even where a half type is the default, as in Lightning's "bf16-true"."""
    return nn.Buffer(start.to(torch.promote_types(start.dtype, torch.float32)), persistent=persistent)


@torch.library.custom_op("torchml::sum_over_ranks", mutates_args=())
def sum_over_ranks(own: Tensor) -> Tensor:
    """Every rank's loss depends on the sum, so its gradient is a sum over the ranks too."""
    total = own.clone(memory_format=torch.contiguous_format)
    dist.all_reduce(total)
    return total


@sum_over_ranks.register_fake
def _shape_of_sum(own: Tensor) -> Tensor:
    return own.new_empty(own.shape)


def _gradient_of_sum(context: Any, gradient: Tensor) -> Tensor:
    return sum_over_ranks(gradient)


sum_over_ranks.register_autograd(_gradient_of_sum)
