"""The one trainer. It runs a model's stages within a budget, and keeps each one's best weights."""

import json
import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from searchlab.encoders.hardware import is_out_of_memory, trains_in_bf16
from searchlab.encoders.shard_buffer import STOPPING_SECONDS
from searchlab.errors import SearchlabError
from searchlab.training import resume_state
from searchlab.training.batch_splitter import BatchSplitter, WeightedBatches
from searchlab.training.data.samplers import TrainingBatch, prefetched
from searchlab.training.resume_state import Tensors
from searchlab.training.stage import Stage, StageReport
from searchlab.training.train_request import DEFAULT_MINUTES, TrainerOptions, TrainRequest
from searchlab.training.workspace import Workspace

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 20.0
_SECONDS_BETWEEN_LINES = 10.0
# Only between rounds does the host wait for the device, to read the loss and the clock.
_ROUND_STEPS = {"cpu": 4, "cuda": 20}


class DivergedError(SearchlabError):
    """The loss is no longer finite. The model has been put back to its best weights."""


class Trainer:
    def __init__(
        self, request: TrainRequest, options: TrainerOptions, workspace: Workspace, compiles: bool
    ) -> None:
        self._request, self._options, self._compiles = request, options, compiles
        self._checkpoint, self._loss_log = workspace.checkpoint, workspace.loss_log
        self._processes, self._device = workspace.processes, workspace.processes.device
        self._in_bf16 = trains_in_bf16(options.precision, self._device)
        self._state = resume_state.TrainerState()
        self._began = self._saved = self._shown = time.monotonic()
        self._best: Tensors = {}
        self._saving_seconds = 0.0
        self._splitter = BatchSplitter()

    @property
    def seconds(self) -> float:
        """The time since the run began, counting the earlier runs that it resumes."""
        return time.monotonic() - self._began

    @property
    def reports(self) -> list[StageReport]:
        return self._state.finished

    def fit(self, model: nn.Module, stages: Sequence[Stage]) -> None:
        saved: dict[str, Tensors] = {}
        if self._checkpoint.exists():
            self._state, saved = resume_state.read_state(self._checkpoint)
            self._check_fits(saved["weights"], model, stages[len(self.reports) :])
            self._began = time.monotonic() - self._state.seconds
            log.info("Resuming %s at step %d.", stages[len(self.reports)].name, self._state.step)
        if self._processes.is_leader:
            with self._loss_log.open("a") as file:
                file.truncate(self._state.log_bytes)
        try:
            for place in range(len(self.reports), len(stages)):
                trained = nn.ModuleList([model, stages[place].objective]).to(self._device)
                self._run_stage(stages, place, trained, saved)
                saved = {}
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            raise SearchlabError(
                f"{self._device} has too little memory to train this model, even in the smallest "
                "batches; free some or name another `device=...`, and repeat the command."
            ) from None

    @contextmanager
    def evaluating(self, model: nn.Module) -> Iterator[None]:
        model.eval()
        with torch.no_grad(), self._autocast():
            yield

    def _check_fits(self, weights: Tensors, model: nn.Module, left: Sequence[Stage]) -> None:
        trained = nn.ModuleList([model, *(stage.objective for stage in left[:1])])
        saved, wanted = (
            {name: tensor.shape for name, tensor in tensors.items()}
            for tensors in (weights, resume_state.tensors_of(trained))
        )
        if saved != wanted or not left:
            raise SearchlabError(
                "Another version began this run, with other stages; finish it with that version, "
                f"or delete {self._checkpoint.parent} to start afresh."
            )

    def _run_stage(
        self, stages: Sequence[Stage], place: int, trained: nn.Module, saved: dict[str, Tensors]
    ) -> None:
        stage, state = stages[place], self._state
        optimiser = self._optimiser(stage)
        steps = self._steps_of(stages, place)
        self._splitter = BatchSplitter()
        if saved:
            # With another device or batch size, the same weights validate a little differently.
            resume_state.restore(trained, saved["best"])
            best = self._validate(stage, trained)
            shift, state.best = best - state.best, best
            state.before, state.lowest = state.before + shift, state.lowest + shift
            resume_state.restore(trained, saved["weights"])
            resume_state.restore_optimiser(optimiser, saved.get("optimiser", {}))
            self._best = saved["best"]
        else:
            rest = sum(later.share for later in stages[place:]) or 1
            self._begin(stage, stage.share / rest, trained)
            if steps != 0:
                self._save(stage, trained, optimiser)
        objective, processes = stage.objective, self._processes
        if self._compiles:
            objective.compile(dynamic=True)
        first = state.step * self._options.accumulate * processes.size + processes.rank
        batches = prefetched(stage.batch, first, processes.size, pin=self._device.type == "cuda")
        try:
            while steps != 0 and state.validations < self._options.validations:
                done = self._round(stage, objective, optimiser, batches, steps)
                is_due = int(done * self._options.validations) > state.validations
                if is_due or self._is_at_check(stage):
                    self._keep_if_best(stage, trained)
                    if steps is None and self._has_stalled(stage):
                        done, span = 1, f"{state.lowest_step:,} to {state.step:,}"
                        self._say(stage, f"no gain from step {span}, so it ends early")
                    state.validations = int(done * self._options.validations)
                state.round_steps = 0
                # A large model on a slow disk spends no more than a tenth of its time saving.
                pause = max(CHECKPOINT_SECONDS, 10 * self._saving_seconds)
                if is_due or processes.from_leader(time.monotonic() - self._saved - pause) > 0:
                    self._save(stage, trained, optimiser)
        except DivergedError:
            self._end(stage, trained)
            raise
        except KeyboardInterrupt:
            if self._saving_seconds < STOPPING_SECONDS:  # Else the last checkpoint must do.
                with suppress(DivergedError, OSError):
                    self._save(stage, trained, optimiser)
            raise
        self._end(stage, trained)

    def _begin(self, stage: Stage, share_of_rest: float, trained: nn.Module) -> None:
        state, request = self._state, self._request
        now = self._processes.from_leader(self.seconds)
        total = math.inf if request.steps is not None else 60 * (request.minutes or DEFAULT_MINUTES)
        state.deadline = now + (total - now) * share_of_rest if share_of_rest else now
        with self.evaluating(trained):
            stage.begin(state.deadline - now)
            self._processes.broadcast(resume_state.tensors_of(trained).values())
        state.before = state.best = state.lowest = self._validate(stage, trained)
        state.started = self._processes.from_leader(self.seconds)
        state.step = state.tokens = state.validations = state.lowest_step = 0
        self._best = resume_state.copy_of(trained)

    def _end(self, stage: Stage, trained: nn.Module) -> None:
        state = self._state
        resume_state.restore(trained.eval(), self._best)
        with torch.no_grad():
            stage.end()
        seconds = self.seconds - state.started
        state.finished.append(
            StageReport(stage.name, state.step, state.tokens, seconds, state.before, state.best)
        )

    def _round(
        self,
        stage: Stage,
        objective: nn.Module,
        optimiser: Any,
        batches: Iterator[TrainingBatch],
        steps: int | None,
    ) -> float:
        """A few steps. Returns how much of the stage is done, up to 1."""
        state, processes = self._state, self._processes
        began, earlier_tokens = time.monotonic(), state.tokens
        count = _ROUND_STEPS[self._device.type] - state.round_steps
        last = self._last_step(stage, steps)
        count = min(count, last - state.step) if last else count
        done, total = self._done(stage, steps), torch.zeros((), device=self._device)
        if count <= 0:  # Ctrl-C came between the round's last step and its validation.
            return done
        objective.train()
        for _ in range(count):
            # By the clock, the first steps would all be at the very start of the warm-up.
            rate = self._rate(stage, max(done, (state.step + 0.5) / last if last else 1e-3))
            for group in optimiser.param_groups:
                group["lr"] = rate * group["lr_scale"]
            accumulated = [next(batches) for _ in range(self._options.accumulate)]
            total += self._step(objective, optimiser, accumulated)
        loss, done = processes.mean(total) / count, self._done(stage, steps)
        speed = (state.tokens - earlier_tokens) / (time.monotonic() - began)
        self._check_finite(stage, loss)
        self._record(stage, loss=loss, rate=rate, tokens_per_second=round(speed))
        if time.monotonic() - self._shown > _SECONDS_BETWEEN_LINES or done == 1:
            self._shown = time.monotonic()
            left = timedelta(seconds=round((self.seconds - state.started) * (1 - done) / done))
            line = f"step {state.step:,}, loss {loss:.3f}, {speed:,.0f} tokens/s, {left} left"
            self._say(stage, line)
        return done

    def _step(self, objective: nn.Module, optimiser: Any, batches: list[TrainingBatch]) -> Tensor:
        """Nothing here reads a value back from the device."""
        loss = self._splitter.run(partial(self._backward, objective), batches)
        # Only now, so that a process that ran out of memory could start its step again alone.
        self._processes.average([p.grad for p in objective.parameters() if p.grad is not None])
        nn.utils.clip_grad_norm_(objective.parameters(), self._options.clip)
        with resume_state.uninterrupted():  # A checkpoint must not hold half an update.
            optimiser.step()
            self._state.step += 1
            self._state.round_steps += 1
            self._state.tokens += self._processes.size * sum(batch.tokens for batch in batches)
        optimiser.zero_grad()
        return loss

    def _backward(self, objective: nn.Module, batches: WeightedBatches) -> Tensor:
        """Accumulate the gradients of one step, and return its loss."""
        objective.zero_grad()  # An earlier try may have left some.
        seed = np.random.SeedSequence(
            [self._request.seed, len(self.reports), self._state.step, self._processes.rank]
        )
        torch.manual_seed(int(seed.generate_state(1)[0]))  # For dropout, also after resuming.
        total = torch.zeros((), device=self._device)
        for batch, weight in batches:
            with self._autocast():
                loss = weight * objective(*batch.on(self._device))
            loss.backward()
            total += loss.detach()
        return total

    def _rate(self, stage: Stage, done: float) -> float:
        """The rate rises linearly through the warm-up, and then falls linearly."""
        warmup, floor = self._options.warmup, self._options.floor
        height = done / warmup if done < warmup else (1 - done) / (1 - warmup or 1)
        if stage.check_steps and done < warmup:  # It may end long before its time is up.
            height = max(height, min((self._state.step + 1) / stage.check_steps, 1))
        return self._options.rate * (floor + (1 - floor) * height)

    def _is_at_check(self, stage: Stage) -> bool:
        """Whether the last round has passed a multiple of the stage's `check_steps`."""
        state = self._state
        return bool(stage.check_steps and state.step % stage.check_steps < state.round_steps)

    def _has_stalled(self, stage: Stage) -> bool:
        """A long stage gains more slowly, so it gets longer to show that it still does."""
        state = self._state
        patience = max(stage.patience * stage.check_steps or math.inf, state.lowest_step / 2)
        return state.step - state.lowest_step >= patience

    def _say(self, stage: Stage, line: str) -> None:
        if self._processes.is_leader:
            log.info("%s: %s.", stage.name.capitalize(), line)

    def _done(self, stage: Stage, steps: int | None) -> float:
        state = self._state
        by_steps = state.step / (self._last_step(stage, steps) or math.inf)
        if steps is not None or not state.step:
            return by_steps
        spent = self._processes.from_leader(self.seconds) - state.started
        return min(max(spent / max(state.deadline - state.started, 1e-9), by_steps), 1)

    def _last_step(self, stage: Stage, steps: int | None) -> int | None:
        if steps is not None or stage.max_steps is None:
            return steps
        return math.ceil(stage.max_steps / self._processes.size)

    def _steps_of(self, stages: Sequence[Stage], place: int) -> int | None:
        """The stage's share of the requested steps, or None if the clock ends it."""
        if self._request.steps is None:
            return None if stages[place].share else 0
        shares = np.cumsum([0, *(stage.share for stage in stages)])
        ends = np.round(self._request.steps * shares / shares[-1])
        return int(ends[place + 1] - ends[place])

    def _optimiser(self, stage: Stage) -> torch.optim.AdamW:
        groups: dict[tuple[float, bool], list[Tensor]] = {}
        for name, parameter in stage.objective.named_parameters():
            if parameter.requires_grad_(stage.lr_scale(name) > 0).requires_grad:
                groups.setdefault((stage.lr_scale(name), parameter.ndim > 1), []).append(parameter)
        decay = self._options.weight_decay
        settings = [
            {"params": group, "lr_scale": scale, "weight_decay": decay * is_matrix}
            for (scale, is_matrix), group in groups.items()
        ]
        return torch.optim.AdamW(settings, betas=(0.9, 0.98), fused=True)

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self._device.type, torch.bfloat16, enabled=self._in_bf16)

    def _validate(self, stage: Stage, trained: nn.Module) -> float:
        with self.evaluating(trained):
            return self._processes.from_leader(stage.validate())

    def _keep_if_best(self, stage: Stage, trained: nn.Module) -> None:
        loss = self._validate(stage, trained)
        self._check_finite(stage, loss)
        self._record(stage, validation=loss)
        state = self._state
        if loss < state.lowest:
            state.lowest, state.lowest_step = loss, state.step
        enough = state.before - stage.least_gain * abs(state.before)
        if loss < min(state.best, enough) or stage.keeps_last:
            state.best, self._best = loss, resume_state.copy_of(trained)

    def _check_finite(self, stage: Stage, loss: float) -> None:
        if not math.isfinite(loss):
            raise DivergedError(
                f"The loss of {stage.name} became NaN by step {self._state.step:,}, so the last "
                "good checkpoint was kept; try a lower `settings={'rate': ...}`."
            )

    def _record(self, stage: Stage, **values: float) -> None:
        if self._processes.is_leader:
            seconds = round(self.seconds, 2)
            line = {"stage": stage.name, "step": self._state.step, "seconds": seconds}
            with self._loss_log.open("a") as file:
                file.write(json.dumps(line | values) + "\n")
                self._state.log_bytes = file.tell()

    def _save(self, stage: Stage, trained: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        weights, began = resume_state.tensors_of(trained), time.monotonic()
        # The last step's loss was taken before its update.
        self._check_finite(stage, sum(tensor.sum().item() for tensor in trained.parameters()))
        if self._processes.is_leader:
            self._state.seconds = self.seconds
            moments = resume_state.optimiser_tensors(optimiser)
            resume_state.write_state(
                self._checkpoint, self._state, weights=weights, optimiser=moments, best=self._best
            )
        self._saved = time.monotonic()
        self._saving_seconds = self._saved - began
