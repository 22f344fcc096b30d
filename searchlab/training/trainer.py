"""The one trainer. It runs a model's stages within a budget, and keeps each one's best weights."""

import json
import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from searchlab.encoders.hardware import trains_in_bf16
from searchlab.encoders.shard_buffer import STOPPING_SECONDS
from searchlab.errors import SearchlabError
from searchlab.training import resume_state
from searchlab.training.process_group import Team
from searchlab.training.sampler import Batch, prefetched
from searchlab.training.stage import Stage, StageReport
from searchlab.training.train_request import DEFAULT_MINUTES, Job, Optimising

log = logging.getLogger(__name__)

CHECKPOINT_SECONDS = 20.0
_SECONDS_BETWEEN_LINES = 10.0
# Only between rounds does the host wait for the device, to read the loss and the clock.
_ROUND_STEPS = {"cpu": 4, "cuda": 20}


class DivergedError(SearchlabError):
    """The model is back at its best weights."""


class Trainer:
    def __init__(
        self,
        job: Job,
        options: Optimising,
        team: Team,
        checkpoint: Path,
        loss_log: Path,
        compiles: bool,
    ) -> None:
        self._job, self._options, self._team = job, options, team
        self._checkpoint, self._loss_log, self._compiles = checkpoint, loss_log, compiles
        self.in_bf16 = trains_in_bf16(options.precision, team.device)
        self._at = resume_state.Position()
        self._began = self._saved = self._shown = time.monotonic()
        self._best: resume_state.Tensors = {}
        self._saving_seconds = 0.0

    @property
    def seconds(self) -> float:
        """Since the command began, with those of the runs that it continues."""
        return time.monotonic() - self._began

    @property
    def reports(self) -> list[StageReport]:
        return self._at.finished

    def fit(self, model: nn.Module, stages: Sequence[Stage]) -> None:
        saved: dict[str, resume_state.Tensors] = {}
        if self._checkpoint.exists():
            self._at, saved = resume_state.read_checkpoint(self._checkpoint)
            self._began = time.monotonic() - self._at.seconds
            log.info("Resuming %s at step %d.", stages[len(self.reports)].name, self._at.step)
        if self._team.is_leader:
            with self._loss_log.open("a") as file:
                file.truncate(self._at.log_bytes)
        try:
            for place in range(len(self.reports), len(stages)):
                everything = nn.ModuleList([model, stages[place].objective]).to(self._team.device)
                self._run(stages, place, everything, saved)
                saved = {}
        except torch.OutOfMemoryError:
            cure = "lower --set batch_tokens, and raise accumulate"
            raise SearchlabError(f"{self._team.device} ran out of memory; {cure}.") from None

    @contextmanager
    def evaluating(self, model: nn.Module) -> Iterator[None]:
        model.eval()
        with torch.no_grad(), self._autocast():
            yield

    def _run(
        self,
        stages: Sequence[Stage],
        place: int,
        everything: nn.Module,
        saved: dict[str, resume_state.Tensors],
    ) -> None:
        stage, at = stages[place], self._at
        optimiser = self._optimiser(stage)
        steps = self._steps_of(stages, place)
        if saved:
            resume_state.restore(everything, saved["weights"])
            resume_state.restore_optimiser(optimiser, saved.get("optimiser", {}))
            self._best = saved["best"]
        else:
            self._begin(
                stage, stage.share / (sum(own.share for own in stages[place:]) or 1), everything
            )
            if steps != 0:
                self._save(stage, everything, optimiser)
        objective = self._wrapped(stage.objective)
        team, accumulate = self._team, self._options.accumulate
        first = at.step * accumulate * team.size + team.rank
        batches = prefetched(stage.batch, first, team.size, pin=team.device.type == "cuda")
        try:
            while steps != 0 and at.validations < self._options.validations:
                done = self._round(stage, objective, optimiser, batches, steps)
                is_due = int(done * self._options.validations) > at.validations
                if is_due:
                    self._keep_if_best(stage, everything)
                    at.validations = int(done * self._options.validations)
                at.round_steps = 0
                # A large model on a slow disk spends no more than a tenth of its time saving.
                pause = max(CHECKPOINT_SECONDS, 10 * self._saving_seconds)
                if is_due or team.leaders(time.monotonic() - self._saved - pause) > 0:
                    self._save(stage, everything, optimiser)
        except DivergedError:
            self._end(stage, everything)
            raise
        except KeyboardInterrupt:
            if self._saving_seconds < STOPPING_SECONDS:  # Else the last checkpoint must do.
                with suppress(DivergedError, OSError):
                    self._save(stage, everything, optimiser)
            raise
        self._end(stage, everything)

    def _begin(self, stage: Stage, share_of_rest: float, everything: nn.Module) -> None:
        at, job = self._at, self._job
        now = self._team.leaders(self.seconds)
        total = math.inf if job.steps is not None else 60 * (job.minutes or DEFAULT_MINUTES)
        at.deadline = now + (total - now) * share_of_rest if share_of_rest else now
        with self.evaluating(everything):
            stage.begin(at.deadline - now)
            self._team.share(resume_state.tensors_of(everything).values())
        at.before = at.best = self._validate(stage, everything)
        at.started, at.step, at.tokens, at.validations = self._team.leaders(self.seconds), 0, 0, 0
        self._best = resume_state.copy_of(everything)

    def _end(self, stage: Stage, everything: nn.Module) -> None:
        at = self._at
        resume_state.restore(everything.eval(), self._best)
        with torch.no_grad():
            stage.end()
        seconds = self.seconds - at.started
        at.finished.append(StageReport(stage.name, at.step, at.tokens, seconds, at.before, at.best))

    def _round(
        self,
        stage: Stage,
        objective: nn.Module,
        optimiser: Any,
        batches: Iterator[Batch],
        steps: int | None,
    ) -> float:
        """A few steps. Returns how much of the stage is done, up to 1."""
        at, team = self._at, self._team
        began, earlier_tokens = time.monotonic(), at.tokens
        count = _ROUND_STEPS[team.device.type] - at.round_steps
        last = self._last_step(stage, steps)
        count = min(count, last - at.step) if last else count
        done, total = self._done(stage, steps), torch.zeros((), device=team.device)
        if count <= 0:  # Ctrl-C came between the round's last step and its validation.
            return done
        objective.train()
        for _ in range(count):
            # By the clock, the first steps would all be at the very start of the warm-up.
            rate = self._rate(max(done, (at.step + 0.5) / last if last else 1e-3))
            for group in optimiser.param_groups:
                group["lr"] = rate * group["pace"]
            own = [next(batches) for _ in range(self._options.accumulate)]
            total += self._step(objective, optimiser, own)
        loss, done = team.mean(total) / count, self._done(stage, steps)
        speed = (at.tokens - earlier_tokens) / (time.monotonic() - began)
        self._check_finite(stage, loss)
        self._record(stage, loss=loss, rate=rate, tokens_per_second=round(speed))
        if time.monotonic() - self._shown > _SECONDS_BETWEEN_LINES or done == 1:
            self._shown = time.monotonic()
            left = timedelta(seconds=round((self.seconds - at.started) * (1 - done) / done))
            line = f"step {at.step:,}, loss {loss:.3f}, {speed:,.0f} tokens/s, {left} left"
            if team.is_leader:
                log.info("%s: %s.", stage.name.capitalize(), line)
        return done

    def _step(self, objective: nn.Module, optimiser: Any, batches: list[Batch]) -> Tensor:
        """Nothing here reads a value back from the device."""
        seed = np.random.SeedSequence(
            [self._job.seed, len(self.reports), self._at.step, self._team.rank]
        )
        torch.manual_seed(int(seed.generate_state(1)[0]))  # For dropout, also after resuming.
        total = torch.zeros((), device=self._team.device)
        for batch in batches:
            no_sync: Callable[[], AbstractContextManager[Any]] = getattr(
                objective, "no_sync", nullcontext
            )
            with nullcontext() if batch is batches[-1] else no_sync():
                with self._autocast():
                    loss = objective(*batch.on(self._team.device)) / len(batches)
                loss.backward()
            total += loss.detach()
        nn.utils.clip_grad_norm_(objective.parameters(), self._options.clip)
        with resume_state.uninterrupted():  # A checkpoint must not hold half an update.
            optimiser.step()
            self._at.step += 1
            self._at.round_steps += 1
            self._at.tokens += self._team.size * sum(batch.tokens for batch in batches)
        optimiser.zero_grad()
        return total

    def _rate(self, done: float) -> float:
        """Up in a line through the warm-up, and then down in a line."""
        warmup, floor = self._options.warmup, self._options.floor
        height = done / warmup if done < warmup else (1 - done) / (1 - warmup or 1)
        return self._options.rate * (floor + (1 - floor) * height)

    def _done(self, stage: Stage, steps: int | None) -> float:
        at = self._at
        by_steps = at.step / (self._last_step(stage, steps) or math.inf)
        if steps is not None or not at.step:
            return by_steps
        spent = self._team.leaders(self.seconds) - at.started
        return min(max(spent / max(at.deadline - at.started, 1e-9), by_steps), 1)

    def _last_step(self, stage: Stage, steps: int | None) -> int | None:
        if steps is not None or stage.most_steps is None:
            return steps
        return math.ceil(stage.most_steps / self._team.size)

    def _steps_of(self, stages: Sequence[Stage], place: int) -> int | None:
        if self._job.steps is None:
            return None if stages[place].share else 0
        shares = np.cumsum([0, *(stage.share for stage in stages)])
        ends = np.round(self._job.steps * shares / shares[-1])
        return int(ends[place + 1] - ends[place])

    def _optimiser(self, stage: Stage) -> torch.optim.AdamW:
        groups: dict[tuple[float, bool], list[Tensor]] = {}
        for name, parameter in stage.objective.named_parameters():
            if parameter.requires_grad_(stage.pace(name) > 0).requires_grad:
                groups.setdefault((stage.pace(name), parameter.ndim > 1), []).append(parameter)
        settings = [
            {"params": own, "pace": pace, "weight_decay": self._options.weight_decay * is_matrix}
            for (pace, is_matrix), own in groups.items()
        ]
        return torch.optim.AdamW(settings, betas=(0.9, 0.98), fused=True)

    def _wrapped(self, objective: nn.Module) -> nn.Module:
        if self._compiles:
            objective.compile(dynamic=True)
        if self._team.size == 1:
            return objective
        return DistributedDataParallel(objective, broadcast_buffers=False)

    def _autocast(self) -> torch.autocast:
        return torch.autocast(self._team.device.type, torch.bfloat16, enabled=self.in_bf16)

    def _validate(self, stage: Stage, everything: nn.Module) -> float:
        with self.evaluating(everything):
            return self._team.leaders(stage.validate())

    def _keep_if_best(self, stage: Stage, everything: nn.Module) -> None:
        loss = self._validate(stage, everything)
        self._check_finite(stage, loss)
        self._record(stage, validation=loss)
        if loss < self._at.best or stage.keeps_last:
            self._at.best, self._best = loss, resume_state.copy_of(everything)

    def _check_finite(self, stage: Stage, loss: float) -> None:
        if not math.isfinite(loss):
            raise DivergedError(
                f"The loss of {stage.name} became NaN by step {self._at.step:,}, so the last good "
                "checkpoint was kept; try a lower --set rate."
            )

    def _record(self, stage: Stage, **values: float) -> None:
        if self._team.is_leader:
            line = {"stage": stage.name, "step": self._at.step, "seconds": round(self.seconds, 2)}
            with self._loss_log.open("a") as file:
                file.write(json.dumps(line | values) + "\n")
                self._at.log_bytes = file.tell()

    def _save(self, stage: Stage, everything: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        weights, began = resume_state.tensors_of(everything), time.monotonic()
        # The last step's loss was taken before its update.
        self._check_finite(stage, sum(own.sum().item() for own in everything.parameters()))
        if self._team.is_leader:
            self._at.seconds = self.seconds
            moments = resume_state.optimiser_tensors(optimiser)
            resume_state.write_checkpoint(
                self._checkpoint, self._at, weights=weights, optimiser=moments, best=self._best
            )
        self._saved = time.monotonic()
        self._saving_seconds = self._saved - began
