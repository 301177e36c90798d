"""Saying, before a relation stage trains, how much recall its frozen detector leaves to it."""

import logging
from dataclasses import replace
from math import ceil

import numpy as np

from sgg.config import CfgNode
from sgg.core import GraphSet, InputError
from sgg.core.graph_set import text_column
from sgg.engine.prediction import predict_graphs
from sgg.evaluation import recall_ceiling
from sgg.modeling.baselines import SceneGraphModel

logger = logging.getLogger(__name__)
IMAGES = 100


def log_ceiling(cfg: CfgNode, model: SceneGraphModel, graphs: GraphSet, split: str) -> None:
    """On an even sample of `graphs`, so that the wait stays short however many there are."""
    related = np.flatnonzero(graphs.relation_counts)
    if "sgdet" not in model.tasks or len(related) == 0:
        return
    rows = related[:: ceil(len(related) / IMAGES)]
    sample = replace(graphs.take(rows), ids=text_column(map(str, rows)))  # they may have had none
    detector = SceneGraphModel(priors=model.priors, detector=model.detector).to(model.device)
    answers = predict_graphs(cfg, detector, sample, ["sgdet"], shared=False)
    found = {row: x["sgdet"] for row, x in enumerate(answers) if isinstance(x, dict)}
    try:
        ceiling = recall_ceiling(sample.take(np.array(list(found), int)), found.values())
    except InputError as error:  # no reason to stop the training
        logger.info("The recall ceiling is unknown: %s", error)
        return
    logger.info(
        "Recall ceiling: the frozen detector finds and names both ends of %.1f%% of the relations "
        "in %d %s images. SGDet recall can pass that only by correcting labels",
        ceiling,
        len(found),
        split,
    )
