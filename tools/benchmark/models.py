"""The yardstick, inference and training."""

from dataclasses import replace
from functools import partial
from importlib.resources import files
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode as Detectron2Config
from detectron2.layers import FrozenBatchNorm2d
from detectron2.modeling import GeneralizedRCNN
from detectron2.utils.events import EventStorage

from sgg import GraphSet, Predictor
from sgg.config import CfgNode, as_config
from sgg.config.loading import file_entries, merged_settings
from sgg.core.tables import Table
from sgg.data.cache import CachedSamples
from sgg.data.sampler import Draw
from sgg.data.training_samples import TrainingSamples
from sgg.deploy.devices import choose_device, mixed_precision
from sgg.deploy.fast_layers import use_fast_layers
from sgg.engine.loop import build_optimizer
from sgg.engine.objective import Objective
from sgg.engine.stages import stage_config
from sgg.modeling.build import build_model
from sgg.modeling.heads import RELATION_HEADS
from sgg.modeling.structures import Nodes
from tools.benchmark.inputs import config, priors, random_model, write_checkpoint, write_photos
from tools.benchmark.synthetic import HEIGHT, VOCABULARY, WIDTH, true_graph
from tools.benchmark.timing import Stopwatch, now, seconds

YARDSTICK = "model_zoo/configs/COCO-Detection/faster_rcnn_R_50_FPN_3x.yaml"
PHOTO_SIZES = {"sgg_fast.yaml": (640, 480), "sgg_res101_step.yaml": (800, 600)}
# The faster test settings that docs/migrating.md offers.
LIGHTER = {
    "sgg_res101_step.yaml": {
        "INPUT.MIN_SIZE_TEST": 600,
        "MODEL.RPN.POST_NMS_TOPK_TEST": 300,
        "MODEL.ROI_HEADS.SCORE_THRESH_TEST": 0.01,
    }
}
STAGES = ("Backbone", "RPN", "Box head, NMS", "Relations")


@torch.no_grad()
def yardstick() -> float:
    """Y: stock Faster R-CNN R50-FPN in float32, on 600 x 800 pixels with 1,000 proposals."""
    entries = file_entries(Path(str(files("detectron2")), YARDSTICK))
    cfg = Detectron2Config(as_config(merged_settings(entries, {}, {})))
    cfg.MODEL.ROI_HEADS.NUM_CLASSES = len(VOCABULARY.objects)
    torch.manual_seed(0)
    model = GeneralizedRCNN(cfg).to(choose_device("auto")).eval()
    for name, module in model.named_modules():
        if isinstance(module, FrozenBatchNorm2d) and name.endswith("conv3.norm"):
            module.weight *= 0.1  # or the activations overflow, and no proposal survives
    return seconds(partial(model, [{"image": torch.rand(3, 600, 800) * 255}]))


def inference(y: float, scratch: Path) -> Table:
    """`Predictor` from a JPEG file to a graph."""
    rows = [["Config, photo", "Detector", "Proposals", "Objects", "ms", "Y", *STAGES, "Rest"]]
    for name, size in PHOTO_SIZES.items():
        photo = write_photos(scratch / name, 1, size)[0].photo_path
        for mixed in True, False:
            cfg = config(name, {"TEST.MIXED_PRECISION": mixed} | LIGHTER.get(name, {}))
            predictor: Any = Predictor.load(write_checkpoint(cfg, scratch / "model.pth"))
            total, model, watch = (
                seconds(partial(predictor, photo)),
                predictor.model,
                Stopwatch(),
            )
            watch.watch(STAGES[0], model.detector.rcnn.backbone)
            watch.watch(STAGES[1], model.detector.rcnn.proposal_generator)
            watch.watch(STAGES[2], model.detector, "detect")
            watch.watch(STAGES[3], model)
            started, calls = now(), max(1, round(1 / total))
            objects = [len(predictor(photo).boxes) for _ in range(calls)][0]
            shares = [watch.totals[stage] / (now() - started) for stage in STAGES]
            rows.append(
                [
                    f"{name}, {size[0]} × {size[1]}",
                    "bfloat16" if predictor._fast.mixed else "float32",
                    *map(str, (cfg.MODEL.RPN.POST_NMS_TOPK_TEST, objects)),
                    f"{1000 * total:,.0f}",
                    f"{total / y:.3f}",
                    *(f"{share:.0%}" for share in (*shares, 1 - sum(shares))),
                ]
            )
    return Table(rows)


def _detections(count: int, feature_dim: int, context_dim: int) -> Nodes:
    boxes = torch.tensor(true_graph(np.random.default_rng(0), "", count, 1).boxes).float()
    classes = len(VOCABULARY.objects)
    return replace(
        Nodes.from_boxes(boxes[None], torch.tensor([[WIDTH, HEIGHT]]).float(), classes),
        probabilities=(3 * torch.randn(1, count, classes + 1)).softmax(dim=-1),
        features=torch.randn(1, count, feature_dim),
        context=torch.randn(1, context_dim, 24, 24),
    )


@torch.no_grad()
def heads(y: float, scratch: Path) -> Table:
    """The relation stage alone, in float32, with RePN's 256 pairs."""
    dims, counts = {"sgg_fast.yaml": (512, 64), "sgg_res101_step.yaml": (2048, 1024)}, (64, 100)
    rows = [["Head", *(f"{name}, {count} objects" for name in dims for count in counts)]]
    device, known = choose_device("auto"), priors()
    for algorithm in RELATION_HEADS:
        rows.append([algorithm])
        for name, pixel_dims in dims.items():
            cfg = config(name, {"MODEL.RELATION.ALGORITHM": algorithm})
            model = build_model(cfg, known).to(device).eval()
            for count in counts:
                nodes = _detections(count, *pixel_dims).to(device)
                taken = seconds(partial(model, nodes), budget=0.3)
                rows[-1].append(f"{1000 * taken:.1f} ms, {taken / y:.4f} Y")
    return Table(rows)


def _step_seconds(cfg: CfgNode, model: Any, load: Any, photos: int) -> tuple[float, float]:
    """Loading a batch, and learning from it."""
    for backbone, _ in model.detector.backbones():
        use_fast_layers(backbone)
    objective, items = Objective(cfg, model).train(), cycle(range(photos))
    optimizer = build_optimizer(model, cfg.SOLVER)

    def next_batch() -> list[Any]:
        return load([Draw(item := next(items), item) for _ in range(cfg.SOLVER.IMS_PER_BATCH)])

    def step(batch: list[Any]) -> None:
        optimizer.zero_grad()
        with EventStorage(), mixed_precision(model.device, cfg.SOLVER.AMP.ENABLED):
            losses = objective(batch)
        torch.stack(list(losses.values())).sum().backward()
        optimizer.step()

    for group in optimizer.param_groups:
        group["lr"] = 0  # every step then does the same work
    return seconds(next_batch, budget=0.3), seconds(partial(step, next_batch()))


def training(y: float, scratch: Path) -> Table:
    """One step's data and its forward pass, backward pass and update, in one process."""
    graphs: GraphSet = write_photos(scratch / "training", 8)
    graphs = replace(graphs, boxes=graphs.boxes / 2)  # as small as the fast config's window expects
    detector, frozen = (stage_config(config("sgg_fast.yaml"), s) for s in ("detector", "relations"))
    boxes, model = config("sgg_boxes.yaml"), random_model(frozen)
    samples = partial(TrainingSamples, graphs=graphs, mirrored_predicates=model.priors.mirrored)
    resized = samples(frozen, test_resize=model.detector.resize)
    cached = CachedSamples(frozen, model, resized, Objective(frozen, model).tasks, scratch)
    jobs = {
        "sgg_fast.yaml, detector": (detector, random_model(detector), samples(detector)),
        "sgg_fast.yaml, relations, no cache": (frozen, model, resized),
        "sgg_fast.yaml, relations": (frozen, model, cached),
        "sgg_boxes.yaml": (boxes, build_model(boxes, priors()).to(model.device), samples(boxes)),
    }
    rows = [["Stage", "Images", "Loading, ms", "Learning, ms", "Both, Y"]]
    for name, (cfg, learner, load) in jobs.items():
        times = _step_seconds(cfg, learner, load, len(graphs))
        figures = *(f"{1000 * part:,.0f}" for part in times), f"{sum(times) / y:.3f}"
        rows.append([name, str(cfg.SOLVER.IMS_PER_BATCH), *figures])
    return Table(rows)
