"""What a model tells the trainer: the phases it is trained in."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from torch import Tensor, nn
from torch.optim import Optimizer

Batch = Mapping[str, Tensor]


@dataclass(frozen=True)
class Phase:
    """A stretch of training with one loss. Whatever is not in `trains` is frozen."""

    name: str
    trains: tuple[nn.Module, ...]
    fields: tuple[str, ...]  # what the loss reads from a batch
    loss: Callable[[Batch], Tensor]
    optimizer: Callable[[Iterable[Tensor]], Optimizer]
    epochs: int  # in the published schedule
    learning_rate: Callable[[float], float]  # of the epoch, which may be fractional
    budget_share: tuple[float, float]  # of a time budget's first minute, and of the rest
    budget_epochs: tuple[int, int]  # the part of the learning rate's course that a budget follows
    validated: bool = True  # False while the model's own output is not being trained
    at_once: int | None = None  # samples that fit in memory; a batch's gradient is summed over such
