"""The device and precision to compute on, and the other processes of a `torchrun`."""

import importlib
import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed, nn

from rfcore.errors import InputError
from rfcore.workers import cores

_ALLOWED_THREADS = torch.get_num_threads()


@dataclass(frozen=True)
class Machine:
    device: torch.device
    bfloat16: bool
    rank: int = 0
    processes: int = 1

    @property
    def precision(self) -> str:
        return "bfloat16 mixed precision" if self.bfloat16 else "float32"

    def autocast(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.bfloat16)


def choose_machine(kind: str | None = None) -> Machine:
    """The best device, or one of `kind`; bfloat16 only where the hardware has it."""
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    usable = [name for name, found in present.items() if found]
    kind = kind or usable[0]
    if kind not in usable:
        raise InputError(f"torch finds no {kind} device here. Choose from: {', '.join(usable)}.")
    rank, processes = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
    # torch's threads may spin while they wait for each other. One more busy thread than cores
    # then makes a step ten times slower, so a core is left to reading and other programs.
    torch.set_num_threads(max(1, min(torch.get_num_threads(), cores() - 1)))
    if kind != "cuda":
        native = kind == "cpu" and torch.cpu._is_avx512_bf16_supported()
        return Machine(torch.device(kind), native, rank, processes)
    device = torch.device(kind, int(os.environ.get("LOCAL_RANK", 0)))
    torch.cuda.set_device(device)
    torch.backends.cudnn.deterministic = True
    return Machine(device, torch.cuda.is_bf16_supported(including_emulation=False), rank, processes)


@contextmanager
def on_all_cores() -> Iterator[None]:
    """Give torch the last core too, if its threads sleep while they wait."""
    before = torch.get_num_threads()
    if os.environ.get("OMP_WAIT_POLICY", "").lower() == "passive":
        torch.set_num_threads(min(_ALLOWED_THREADS, cores()))
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def joined(machine: Machine) -> Iterator[None]:
    """Be a member of `torchrun`'s process group, if there is one."""
    if machine.processes == 1:
        yield
        return
    # An optimizer imports this, and its defaults would then keep the group's threads alive, to
    # abort the process as it ends.
    importlib.import_module("torch.distributed.nn")
    distributed.init_process_group("nccl" if machine.device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def _alone() -> bool:
    return not (distributed.is_available() and distributed.is_initialized())


def gather(rows: Tensor) -> tuple[Tensor, slice]:
    """The equally many rows of every process, and where this one's lie among them."""
    if _alone():
        return rows, slice(None)
    parts = [torch.empty_like(rows) for _ in range(distributed.get_world_size())]
    distributed.all_gather(parts, rows.contiguous())
    first = distributed.get_rank() * len(rows)
    return torch.cat(parts), slice(first, first + len(rows))


def average(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor by its mean over the processes, in one exchange."""
    if _alone():
        return
    flat = torch.cat([tensor.flatten() for tensor in tensors])
    distributed.all_reduce(flat)
    flat /= distributed.get_world_size()
    for tensor, mean in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
        tensor.copy_(mean.view(tensor.shape))


def share_statistics(model: nn.Module) -> None:
    """Give every process the first one's batch-norm statistics, which each gathers by itself."""
    if not _alone():
        for buffer in model.buffers():
            distributed.broadcast(buffer, src=0)
