"""Building a flow network from a config, and from a checkpoint."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import torch

from sgg.checkpoint import Checkpoint
from sgg.core import InputError
from sgg.correspondence.modeling.dinov2 import pretrained
from sgg.correspondence.modeling.flow_network import FlowNetwork
from sgg.correspondence.modeling.matching_network import MatchingNetwork
from sgg.correspondence.modeling.paper_network import PaperNetwork

if TYPE_CHECKING:
    from detectron2.config import CfgNode

ARCHITECTURE = "CycleCorrespondence"
NETWORKS: dict[str, Callable[..., FlowNetwork]] = {"paper": PaperNetwork, "dinov2": MatchingNetwork}
MAX_WIDTH, MAX_INPUT_SIZE = 2048, 896


def build_network(cfg: "CfgNode") -> FlowNetwork:
    flow = cfg.MODEL.FLOW
    if flow.ENCODER == "paper":
        torch.manual_seed(cfg.SEED)
        return PaperNetwork(flow.WIDTH)
    shape, weights = pretrained(flow.PRETRAINED)
    if flow.INPUT_SIZE % shape["patch_size"]:
        raise InputError(
            f"MODEL.FLOW.INPUT_SIZE must be a multiple of {shape['patch_size']}, "
            f"the patch size of {flow.PRETRAINED}, not {flow.INPUT_SIZE}"
        )
    torch.manual_seed(cfg.SEED)
    network = MatchingNetwork(flow.WIDTH, flow.INPUT_SIZE, shape)
    network.encoder.model.load_state_dict(weights)
    return network


def restore_network(checkpoint: Checkpoint) -> FlowNetwork:
    if checkpoint.config.get("MODEL.META_ARCHITECTURE") != ARCHITECTURE:
        raise InputError(
            f"{checkpoint.path}: not a correspondence model; "
            "train one with --config-file configs/correspondence_dinov2.yaml"
        )
    try:
        arguments = checkpoint.metadata["network"]
        if arguments["width"] > MAX_WIDTH or arguments.get("input_size", 0) > MAX_INPUT_SIZE:
            raise ValueError("too large")
        network = NETWORKS[checkpoint.config["MODEL.FLOW.ENCODER"]](**arguments)
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{checkpoint.path}: damaged checkpoint: its network: {error}") from error
    checkpoint.restore(network, "network.")
    return network
