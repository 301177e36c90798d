"""What `--config-file` does."""

from contextlib import nullcontext

from sgg.pipeline.inference_run import run_inference
from sgg.pipeline.request import Request
from sgg.pipeline.training_run import TrainingRun
from sgg.training import distributed
from sgg.training.progress import logging_to
from sgg.visualization import require_graphviz


def _needs_only_counting(request: Request) -> bool:
    """The frequency table on given boxes, or on another run's detector, has nothing to train."""
    cfg = request.config()
    return (
        cfg.MODEL.RELATION.FREQUENCY_ONLY
        and cfg.MODEL.TRAINING in ("relations", "boxes")
        and not (cfg.MODEL.WEIGHTS or request.latest_folder(cfg).last_checkpoint())
    )


def run(request: Request) -> None:
    device = distributed.choose_device(request.config().MODEL.DEVICE)
    if request.visualize:
        require_graphviz()
    with (
        distributed.process_group(device),
        logging_to(None) if distributed.is_main() else nullcontext(),
    ):
        if request.inference and not _needs_only_counting(request):
            run_inference(request)
        else:
            TrainingRun(request).run()
