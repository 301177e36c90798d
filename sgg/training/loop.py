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
from detectron2.config import CfgNode
from detectron2.utils.events import EventStorage, get_event_storage
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, Dataset

from sgg.core import InputError
from sgg.training import distributed
from sgg.training.board import Board
from sgg.training.checkpoint import Checkpoint
from sgg.training.progress import Progress
from sgg.training.run_folder import RunFolder
from sgg.training.schedule import Batches, Draw, derive_seed, learning_rate

logger = logging.getLogger(__name__)


def build_optimizer(model: nn.Module, solver: CfgNode) -> torch.optim.Optimizer:
    trained = [parameter for parameter in model.parameters() if parameter.requires_grad]
    groups = [
        {"params": [p for p in trained if p.dim() > 1], "weight_decay": solver.WEIGHT_DECAY},
        {"params": [p for p in trained if p.dim() <= 1], "weight_decay": solver.WEIGHT_DECAY_NORM},
    ]
    if solver.OPTIMIZER == "AdamW":
        return torch.optim.AdamW(groups, solver.BASE_LR, fused=True)
    return torch.optim.SGD(groups, solver.BASE_LR, solver.MOMENTUM, nesterov=solver.NESTEROV)


class _Guarded(Dataset[Any]):
    """Returns an input error as a value: raised in a worker, it would gain a traceback."""

    def __init__(self, load: Callable[[Draw], Any]) -> None:
        self.load = load

    def __getitem__(self, draw: Draw) -> Any:
        try:
            return self.load(draw)
        except InputError as error:
            return error


@dataclass
class Trainer:
    cfg: CfgNode
    model: nn.Module
    load: Callable[[Draw], Any]  # makes one item of a batch
    groups: np.ndarray  # [items], as Batches takes it
    folder: RunFolder
    # The config and metadata to store; with `trainer` filled in, also where to resume.
    start: Checkpoint
    label: str = "step"
    # Named scores, of which the first decides which model is best. Every process calls it.
    validate: Callable[[], dict[str, float]] | None = None
    # Named pictures for TensorBoard, [height, width, 3], made at each checkpoint.
    illustrate: Callable[[], dict[str, np.ndarray]] | None = None

    def __post_init__(self) -> None:
        self.solver = self.cfg.SOLVER
        self.device = next(chain(self.model.parameters(), self.model.buffers())).device
        self.optimizer = build_optimizer(self.model, self.solver)
        self.step, self.best_score = self.start.step, -math.inf
        if self.start.trainer:
            # Only what was learnt: the settings are the config's, which may have changed.
            learnt = {"state": self._renumbered(self.start.trainer["optimizer"]["state"])}
            self.optimizer.load_state_dict(self.optimizer.state_dict() | learnt)
            self.best_score = self.start.trainer["best_score"]
        self.batches = Batches(
            self.groups,
            self.solver.IMS_PER_BATCH,
            range(self.step, self.solver.MAX_ITER),
            self.cfg.SEED,
            self.solver.ACCUMULATION_STEPS,
            distributed.rank(),
            distributed.world_size(),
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
        if any(parameter.requires_grad for parameter in self.model.parameters()):
            self._take_steps()
        distributed.share_buffers(self.model)
        if distributed.is_main():
            self._snapshot().save(self.folder.final)
        distributed.barrier()

    def _take_steps(self) -> None:
        module = self.model
        if distributed.world_size() > 1:
            module = DistributedDataParallel(module, find_unused_parameters=True)
        workers = self.cfg.DATALOADER.NUM_WORKERS
        loader = iter(
            DataLoader(
                _Guarded(self.load),
                batch_sampler=self.batches,
                num_workers=workers,
                collate_fn=list,
            )
        )
        progress = Progress(self.label, self.solver.MAX_ITER, self.step)
        with Board(self.folder.tensorboard, self.step) as board:
            while self.step < self.solver.MAX_ITER:
                # A new storage for each stretch keeps memory flat.
                with EventStorage(self.step) as storage:
                    while True:
                        self._take_step(module, loader)
                        if self._is_due(self.cfg.TEST.EVAL_PERIOD):
                            self._validate(board)
                        if self._is_due(self.solver.CHECKPOINT_PERIOD):
                            self._save_progress(board)
                        if self._is_due(self.solver.LOG_PERIOD):
                            break
                means = {name: values.global_avg() for name, values in storage.histories().items()}
                board.add_scalars(means, self.step)
                progress.update(self.step, f"loss {means['total_loss']:.3f}  lr {means['lr']:.2g}")

    def _is_due(self, period: int) -> bool:
        return period > 0 and (self.step % period == 0 or self.step == self.solver.MAX_ITER)

    def _take_step(self, module: nn.Module, loader: Iterator[list[Any]]) -> None:
        self.model.train()
        self.optimizer.zero_grad()
        parts = self.solver.ACCUMULATION_STEPS
        totals: dict[str, float] = {}
        for part in range(parts):
            batch = next(loader)
            for item in batch:
                if isinstance(item, InputError):
                    raise item
            torch.manual_seed(
                derive_seed(self.cfg.SEED, self.step, distributed.rank() * parts + part, 0)
            )
            local = isinstance(module, DistributedDataParallel) and part < parts - 1
            with module.no_sync() if local else nullcontext():  # type: ignore[operator]
                try:
                    with distributed.mixed_precision(self.device, self.solver.AMP.ENABLED):
                        losses = module(batch)
                except FloatingPointError as error:
                    raise self._diverged("the proposals") from error
                (sum(losses.values()) / parts).backward()
            for name, loss in losses.items():
                totals[name] = totals.get(name, 0.0) + loss.item() / parts
        self._update_weights(totals)

    def _update_weights(self, losses: dict[str, float]) -> None:
        clip = self.solver.CLIP_GRADIENTS
        parameters = [p for group in self.optimizer.param_groups for p in group["params"]]
        limit = clip.CLIP_VALUE if clip.ENABLED else math.inf
        norm = nn.utils.clip_grad_norm_(parameters, limit, clip.NORM_TYPE).item()
        for name, value in {**losses, "the gradient": norm}.items():
            if not math.isfinite(value):
                raise self._diverged(name)
        rate = learning_rate(self.solver, self.step)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.optimizer.step()
        self.step += 1
        total = sum(losses.values())
        get_event_storage().put_scalars(total_loss=total, lr=rate, gradient_norm=norm, **losses)

    def _diverged(self, what: str) -> InputError:
        steps = self.folder.steps()
        kept = (
            f"the last checkpoint is {self.folder.checkpoint(steps[-1])}" if steps else "none saved"
        )
        return InputError(
            f"training diverged at step {self.step + 1}: {what} became NaN or infinite ({kept}); "
            "try a lower SOLVER.BASE_LR"
        )

    def _snapshot(self) -> Checkpoint:
        weights = dict(self.model.state_dict())
        if not all(tensor.isfinite().all() for tensor in weights.values()):
            raise self._diverged("the weights")
        return replace(self.start, model=weights, step=self.step, trainer={})

    def _validate(self, board: Board) -> None:
        if self.validate is None:
            return
        distributed.share_buffers(self.model)
        self.model.eval()
        scores = self.validate()
        if distributed.is_main():
            board.add_scalars({f"validation/{name}": x for name, x in scores.items()}, self.step)
            summary = "  ".join(f"{name} {score:.2f}" for name, score in scores.items())
            logger.info("validation at step %d:  %s", self.step, summary)
            if (
                score := next(iter(scores.values()))
            ) > self.best_score or not self.folder.best.exists():
                self.best_score = score
                self._snapshot().save(self.folder.best)

    def _save_progress(self, board: Board) -> None:
        if distributed.is_main():
            state = {"optimizer": self.optimizer.state_dict(), "best_score": self.best_score}
            replace(self._snapshot(), trainer=state).save(self.folder.checkpoint(self.step))
            if self.illustrate is not None:
                self.model.eval()
                board.add_pictures(self.illustrate(), self.step)
