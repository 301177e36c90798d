"""What `--config-file` does."""

from sgg.pipeline.inference_run import run_inference
from sgg.pipeline.request import FREQUENCY_KEY, Request
from sgg.pipeline.training_run import TrainingRun
from sgg.training import distributed
from sgg.training.checkpoint import Checkpoint
from sgg.training.progress import logging_to
from sgg.visualization import require_graphviz


def _needs_only_counting(request: Request) -> bool:
    """The frequency table on given boxes, or on another run's detector, has nothing to train."""
    cfg = request.config()
    if not cfg.MODEL.RELATION.FREQUENCY_ONLY or cfg.MODEL.TRAINING not in ("relations", "boxes"):
        return False
    if cfg.MODEL.WEIGHTS:
        return False
    if (last := request.latest_folder(cfg).last_checkpoint()) is None:
        return True
    has_new_data = "DATASETS.TRAIN" in request.overrides
    return has_new_data and Checkpoint.load(last).config.get(FREQUENCY_KEY, False)


def run(request: Request) -> None:
    device = distributed.choose_device(request.config().MODEL.DEVICE)
    if request.visualize:
        require_graphviz()
    with distributed.process_group(device), logging_to(None):
        if request.inference and not _needs_only_counting(request):
            run_inference(request)
        else:
            TrainingRun(request).run()
