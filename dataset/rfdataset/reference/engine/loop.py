"""The training loop, for any model that lists its phases.

Each batch depends only on the seed, the phase and the step, so a run that resumes from a
checkpoint ends with the very weights of one that was never stopped.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rfcore.errors import RigError
from rfcore.progress import progress
from rfdataset.reference.engine.devices import Machine, average, share_statistics
from rfdataset.reference.engine.phases import Batch, Phase
from rfdataset.reference.engine.runs import load_tensors, save_tensors
from rfdataset.reference.engine.schedule import Schedule

# Each phase is validated and saved at least this often, and at least every so many steps.
STRETCHES = 10
LONGEST_STRETCH = 500


@dataclass
class History:
    """How far training has come. Each curve point closes one stretch of steps."""

    phase: int = 0
    step: int = 0
    curve: list[dict[str, Any]] = field(default_factory=list)
    best: dict[str, Any] | None = None  # the point of the last phase that validated best


@dataclass
class Trainer:
    model: nn.Module
    phases: Sequence[Phase]
    schedule: Schedule
    machine: Machine
    seed: int
    batch: Callable[[int, int, tuple[str, ...]], Batch]  # of phase, step and fields
    validate: Callable[[], float]  # lower is better
    checkpoint: Path

    history: History = field(init=False, default_factory=History)
    stepping_s: float = field(init=False, default=0.0)
    waiting_s: float = field(init=False, default=0.0)  # for data, while stepping
    _best_weights: dict[str, Tensor] = field(init=False, default_factory=dict)

    def fit(self) -> History:
        """Train what is left, and leave the model with the weights that validated best."""
        moments = self._resume() if self.checkpoint.exists() else {}
        history = self.history
        while history.phase < len(self.phases):
            self._fit_phase(self.phases[history.phase], moments)
            share_statistics(self.model)
            history.phase, history.step, moments = history.phase + 1, 0, {}
        if self.machine.rank == 0:
            self.model.load_state_dict(self._best_weights)
        return history

    def _fit_phase(self, phase: Phase, moments: dict[int, dict[str, Tensor]]) -> None:
        history = self.history
        self.model.requires_grad_(False).zero_grad()
        parameters = [p.requires_grad_() for part in phase.trains for p in part.parameters()]
        optimizer = phase.optimizer(parameters)
        for index, state in moments.items():
            for name, value in state.items():
                if value.ndim:  # fused optimizers assume the parameter's memory layout
                    state[name] = torch.empty_like(parameters[index]).copy_(value)
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
        steps = self.schedule.steps[history.phase]
        stretch = min(math.ceil(steps / STRETCHES), LONGEST_STRETCH)
        title = f"Phase {history.phase + 1} of {len(self.phases)}: {phase.name}"
        with progress(title, steps) as advance:
            advance(history.step)
            while history.step < steps:
                start = time.perf_counter()
                todo = range(history.step, min(history.step + stretch, steps))
                loss = self._fit_steps(phase, optimizer, todo, advance)
                history.step = todo.stop
                self.stepping_s += time.perf_counter() - start
                if self.machine.rank == 0:
                    self._record(phase, loss, optimizer.param_groups[0]["lr"])
                    self._save(optimizer)

    def _fit_steps(
        self,
        phase: Phase,
        optimizer: torch.optim.Optimizer,
        steps: range,
        advance: Callable[[float], None],
    ) -> float:
        """Take these steps and return their mean loss."""
        number = self.history.phase
        entropy = np.random.SeedSequence([self.seed, number, steps.start, self.machine.rank])
        torch.manual_seed(int(entropy.generate_state(1)[0]))  # for layers that draw, as dropout
        self.model.eval()  # frozen parts keep their batch-norm statistics
        for part in phase.trains:
            part.train()
        (group,) = optimizer.param_groups
        first, last = self.schedule.epochs[number]
        epochs_per_step = (last - first) / self.schedule.steps[number]
        total, scale = 0.0, 1.0
        if asked := self.schedule.learning_rate:
            scale = asked / max(map(phase.learning_rate, np.linspace(first, last, 1001).tolist()))
        for step, batch in zip(steps, self._batches(phase, steps), strict=True):
            group["lr"] = scale * phase.learning_rate(first + step * epochs_per_step)
            optimizer.zero_grad()
            loss = self._backward(phase, batch)
            average([loss, *(p.grad for p in group["params"] if p.grad is not None)])
            total += loss.item()
            self._check_finite(total, f"the loss of step {step + 1}", phase)
            optimizer.step()
            advance(1)
        return total / len(steps)

    def _backward(self, phase: Phase, batch: Batch) -> Tensor:
        """Add up the gradient of the batch's loss, and return that loss."""
        count, losses = len(next(iter(batch.values()))), []
        step, device = phase.at_once or count, self.machine.device
        try:
            for first in range(0, count, step):
                part = {
                    name: values[first : first + step].to(device) for name, values in batch.items()
                }
                with self.machine.autocast():
                    loss = phase.loss(part) * (min(step, count - first) / count)
                loss.backward()
                losses.append(loss.detach())
        except torch.OutOfMemoryError as error:
            raise RigError(
                f"The {device.type} device has too little memory for a batch of {count}. Close "
                "other programs on it, or give a smaller --batch. --minutes gives a smaller model."
            ) from error
        return torch.stack(losses).sum()

    def _batches(self, phase: Phase, steps: range) -> Iterator[Batch]:
        """Each step's batch, read while the step before it computes."""
        number = self.history.phase
        with ThreadPoolExecutor(1) as reader:
            coming = reader.submit(self.batch, number, steps.start, phase.fields)
            for step in steps:
                start = time.perf_counter()
                batch = coming.result()
                self.waiting_s += time.perf_counter() - start
                if step + 1 in steps:
                    coming = reader.submit(self.batch, number, step + 1, phase.fields)
                yield batch

    def _check_finite(self, value: float, what: str, phase: Phase) -> None:
        if not math.isfinite(value):
            raise RigError(
                f"Training diverged: {what} in the {phase.name} phase is {value}, so no model was "
                "written. Check the data with `rfdataset verify`, then try another --seed."
            )

    def _record(self, phase: Phase, loss: float, learning_rate: float) -> None:
        history = self.history
        point: dict[str, Any] = {"phase": phase.name, "step": history.step, "loss": loss}
        point["learning_rate"] = learning_rate
        history.curve.append(point)
        if not phase.validated:
            return
        point["validation"] = error = self.validate()
        self._check_finite(error, "the validation error", phase)
        if phase is self.phases[-1] and (not history.best or error < history.best["validation"]):
            history.best = point
            self._best_weights = {k: v.clone() for k, v in self.model.state_dict().items()}

    def _save(self, optimizer: torch.optim.Optimizer) -> None:
        groups = {"model": self.model.state_dict(), "best": self._best_weights}
        groups |= {str(index): state for index, state in optimizer.state_dict()["state"].items()}
        save_tensors(self.checkpoint, groups, asdict(self.history))

    def _resume(self) -> dict[int, dict[str, Tensor]]:
        """Load the checkpoint, and return the optimizer's state per parameter."""
        groups, history = load_tensors(self.checkpoint)
        self.history = History(**history)
        self.model.load_state_dict(groups.pop("model"))
        self._best_weights = groups.pop("best", {})
        return {int(index): state for index, state in groups.items()}
