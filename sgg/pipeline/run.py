"""What `--config-file` does."""

from contextlib import nullcontext

from sgg.pipeline.inference_run import run_inference
from sgg.pipeline.request import Request
from sgg.pipeline.training_run import TrainingRun
from sgg.training import distributed
from sgg.training.progress import logging_to
from sgg.visualization import require_graphviz


def run(request: Request) -> None:
    device = distributed.choose_device(request.config().MODEL.DEVICE)
    if request.visualize:
        require_graphviz()
    with (
        distributed.process_group(device),
        logging_to(None) if distributed.is_main() else nullcontext(),
    ):
        if request.inference:
            run_inference(request)
        else:
            TrainingRun(request).run()
