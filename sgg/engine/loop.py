"""The training loop, for any module whose `forward` maps a list of items to named losses."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import torch
from detectron2.solver import build_lr_scheduler
from detectron2.utils import comm
from detectron2.utils.events import EventStorage
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset

from sgg.checkpoint import Checkpoint
from sgg.config import CfgNode
from sgg.core import InputError
from sgg.data.sampler import Batches, Draw, derive_seed
from sgg.deploy.devices import mixed_precision
from sgg.engine.board import Board
from sgg.engine.distributed import share_buffers
from sgg.engine.progress import Progress
from sgg.engine.run_folder import RunFolder

logger = logging.getLogger(__name__)


def build_optimizer(model: nn.Module, solver: CfgNode) -> torch.optim.Optimizer:
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in trained if p.dim() > 1], "weight_decay": solver.WEIGHT_DECAY},
        {"params": [p for p in trained if p.dim() <= 1], "weight_decay": solver.WEIGHT_DECAY_NORM},
    ]
    if solver.OPTIMIZER == "AdamW":
        return torch.optim.AdamW(groups, solver.BASE_LR, fused=True)
    nesterov = solver.NESTEROV and solver.MOMENTUM > 0  # without momentum, both are plain SGD
    return torch.optim.SGD(groups, solver.BASE_LR, solver.MOMENTUM, nesterov=nesterov)


def _scheduler(cfg: CfgNode, optimizer: torch.optim.Optimizer) -> Any:
    solver = (cfg := cfg.clone()).SOLVER
    solver.WARMUP_ITERS = min(solver.WARMUP_ITERS, solver.MAX_ITER // 2)  # a short run must learn
    solver.STEPS = sorted({step for step in solver.STEPS if 0 < step < solver.MAX_ITER})
    return build_lr_scheduler(cfg, optimizer)


def _same(batch: Any) -> Any:
    return batch


class _Guarded(Dataset[Any]):
    """Returns an input error as a value: raised in a worker, it would gain a traceback."""

    def __init__(self, load: Callable[[list[Draw]], Any]) -> None:
        self.load = load

    def __getitem__(self, draws: list[Draw]) -> Any:
        try:
            return self.load(draws)
        except InputError as error:
            return error


@dataclass
class Trainer:
    """One stage of training, which resumes exactly. Detectron2's trainers do not."""

    cfg: CfgNode
    model: nn.Module  # what learns and is saved
    objective: nn.Module  # holds the model, and maps a batch to named losses
    load: Callable[[list[Draw]], list[Any]]  # makes a batch
    groups: np.ndarray  # [items], as Batches takes it
    folder: RunFolder
    # The config and metadata to store; with `trainer` filled in, also where to resume.
    start: Checkpoint
    label: str = "step"
    # Named scores, of which the first decides which model is best. Every process calls it.
    validate: Callable[[], dict[str, float]] | None = None
    # Named pictures for TensorBoard, [height, width, 3], made at each checkpoint.
    illustrate: Callable[[], dict[str, np.ndarray]] | None = None
    repeats: np.ndarray | None = None  # [items], as Batches takes it
    introduce: Callable[[], None] | None = None  # the first process calls it before step 1

    def __post_init__(self) -> None:
        self.solver = self.cfg.SOLVER
        self.device = next(chain(self.model.parameters(), self.model.buffers())).device
        self.step, self.best_score = (
            self.start.step,
            self.start.trainer.get("best_score", -math.inf),
        )
        self.last_score = math.inf
        self.unchecked: list[dict[str, Any]] = []  # the latest steps' losses, on the device
        self.batches = Batches(
            self.groups,
            self.solver.IMS_PER_BATCH,
            range(self.step, self.solver.MAX_ITER),
            self.cfg.SEED,
            self.solver.ACCUMULATION_STEPS,
            comm.get_rank(),
            comm.get_world_size(),
            self.repeats,
        )

    def _renumbered(self, state: dict[int, Any]) -> dict[int, Any]:
        """The state goes by position, but a release may order the parameters otherwise."""
        names = {parameter: name for name, parameter in self.model.named_parameters()}
        groups = [[names[p] for p in group["params"]] for group in self.optimizer.param_groups]
        stored = {name: at for at, name in enumerate(self.start.model or names.values())}
        then = chain.from_iterable(sorted(group, key=stored.__getitem__) for group in groups)
        now = {name: at for at, name in enumerate(chain.from_iterable(groups))}
        return {now[name]: state[at] for at, name in enumerate(then) if at in state}

    def train(self) -> None:
        if self.introduce and self.step == 0 and comm.is_main_process():
            self.introduce()
        self.folder.create()
        if any(parameter.requires_grad for parameter in self.objective.train().parameters()):
            self.optimizer = build_optimizer(self.model, self.solver)
            self.scheduler = _scheduler(self.cfg, self.optimizer)
            if self.start.trainer:
                # Only what was learnt: the settings are the config's, which may have changed.
                learnt = {"state": self._renumbered(self.start.trainer["optimizer"]["state"])}
                self.optimizer.load_state_dict(self.optimizer.state_dict() | learnt)
            self._take_steps()
        share_buffers(self.model)
        if comm.is_main_process():
            self._snapshot().save(self.folder.final)
        comm.synchronize()

    def mention_a_better_model(self) -> None:
        if self.best_score > self.last_score:
            logger.info(
                "On validation, %s scored %.2f and the final model only %.2f. "
                "To test it, add --inference MODEL.WEIGHTS %s",
                *(self.folder.best.name, self.best_score, self.last_score, self.folder.best),
            )

    def _take_steps(self) -> None:
        module, workers = self.objective, self.cfg.DATALOADER.NUM_WORKERS
        if comm.get_world_size() > 1:
            module = DistributedDataParallel(module, find_unused_parameters=True)
        batches = DataLoader(
            _Guarded(self.load), None, sampler=self.batches, num_workers=workers, collate_fn=_same
        )
        loader, progress = iter(batches), Progress(self.label, self.solver.MAX_ITER, self.step)
        periods = self.cfg.TEST.EVAL_PERIOD, self.solver.CHECKPOINT_PERIOD, self.solver.LOG_PERIOD
        with Board(self.folder.tensorboard, self.step) as board:
            while self.step < self.solver.MAX_ITER:
                # A new storage for each stretch keeps memory flat.
                with EventStorage(self.step) as storage:
                    logs = False
                    while not logs:
                        self._take_step(module, loader)
                        validates, saves, logs = map(self._is_due, periods)
                        # Reading a loss makes the host wait for a GPU.
                        if validates or saves or logs or self.device.type == "cpu":
                            self._check_losses(storage)
                        if validates:
                            self._validate(board)
                        if saves:
                            self._save_progress(board)
                means = {name: values.global_avg() for name, values in storage.histories().items()}
                means["lr"] = self.optimizer.param_groups[0]["lr"]
                board.add_scalars(means, self.step)
                progress.update(self.step, f"loss {means['total_loss']:.3f}  lr {means['lr']:.2g}")

    def _is_due(self, period: int) -> bool:
        return period > 0 and (self.step % period == 0 or self.step == self.solver.MAX_ITER)

    def _take_step(self, module: nn.Module, loader: Iterator[list[Any]]) -> None:
        self.objective.train()
        self.optimizer.zero_grad()
        parts = self.solver.ACCUMULATION_STEPS
        totals: dict[str, Any] = {}
        for part in range(parts):
            if isinstance(batch := next(loader), InputError):
                raise batch
            torch.manual_seed(
                derive_seed(self.cfg.SEED, self.step, comm.get_rank() * parts + part, 0)
            )
            local = isinstance(module, DistributedDataParallel) and part < parts - 1
            with module.no_sync() if local else nullcontext():  # type: ignore[operator]
                try:
                    with mixed_precision(self.device, self.solver.AMP.ENABLED):
                        losses = module(batch)
                except FloatingPointError as error:
                    raise self._diverged("the proposals", self.step + 1) from error
                (sum(losses.values()) / parts).backward()
            for name, loss in losses.items():
                totals[name] = totals.get(name, 0.0) + loss.detach().float() / parts
        clip = self.solver.CLIP_GRADIENTS
        parameters = [p for group in self.optimizer.param_groups for p in group["params"]]
        limit = clip.CLIP_VALUE if clip.ENABLED else math.inf
        norm = nn.utils.clip_grad_norm_(parameters, limit, clip.NORM_TYPE)
        self.scheduler.last_epoch = self.step
        for group, rate in zip(self.optimizer.param_groups, self.scheduler.get_lr(), strict=True):
            group["lr"] = rate
        self.optimizer.step()
        self.step += 1
        self.unchecked.append({**totals, "total_loss": sum(totals.values()), "gradient_norm": norm})

    def _check_losses(self, storage: EventStorage) -> None:
        for step, losses in enumerate(self.unchecked, self.step - len(self.unchecked) + 1):
            values = dict(zip(losses, torch.stack([*losses.values()]).tolist(), strict=True))
            for name in (name for name, value in values.items() if not math.isfinite(value)):
                raise self._diverged(name, step)
            storage.put_scalars(**values)
        self.unchecked.clear()

    def _diverged(self, what: str, step: int) -> InputError:
        steps = self.folder.steps()
        kept = (
            f"the last checkpoint is {self.folder.checkpoint(steps[-1])}" if steps else "none saved"
        )
        return InputError(
            f"training diverged at step {step}: {what} became NaN or infinite ({kept}); "
            "try a lower SOLVER.BASE_LR"
        )

    def _snapshot(self) -> Checkpoint:
        weights = dict(self.model.state_dict())
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise self._diverged("the weights", self.step)
        return replace(self.start, model=weights, step=self.step, trainer={})

    def _validate(self, board: Board) -> None:
        if self.validate is None:
            return
        share_buffers(self.model)
        self.model.eval()
        scores = self.validate()
        if comm.is_main_process():
            board.add_scalars({f"validation/{name}": x for name, x in scores.items()}, self.step)
            summary = "  ".join(f"{name} {score:.2f}" for name, score in scores.items())
            logger.info("validation at step %d:  %s", self.step, summary)
            self.last_score = next(iter(scores.values()))
            if self.last_score > self.best_score or not self.folder.best.exists():
                self.best_score = self.last_score
                self._snapshot().save(self.folder.best)

    def _save_progress(self, board: Board) -> None:
        if comm.is_main_process():
            state = {"optimizer": self.optimizer.state_dict(), "best_score": self.best_score}
            replace(self._snapshot(), trainer=state).save(self.folder.checkpoint(self.step))
            if self.illustrate is not None:
                self.model.eval()
                board.add_pictures(self.illustrate(), self.step)
