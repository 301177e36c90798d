"""Bringing a checkpoint of an earlier format up to date."""

import re
from typing import Any

from sgg.config.keys import UNSUPPORTED
from sgg.core.vocabulary import mirror_ids

VERSION = 3
RENAMED_IN_3 = {
    r"^relations\.": "",
    r"^head\.attentions\.": "head.agcn.attentions.",
    r"^head\.feature_layers\.": "head.agcn.layers.",
}


def migrate(content: dict[str, Any]) -> None:
    """In place. Format 1 differs from 2 only in lacking config keys, which get their defaults."""
    config, metadata = content["config"], content["metadata"]
    if content["version"] >= 3:
        return
    typed = content["overrides"]  # these had no effect, and are now refused
    content["overrides"] = {key: typed[key] for key in typed if not key.startswith(UNSUPPORTED)}
    if "predicates" in metadata:
        for old, new in RENAMED_IN_3.items():
            content["model"] = {re.sub(old, new, name): x for name, x in content["model"].items()}
        is_blind = config["MODEL.TRAINING"] == "boxes"
        config["MODEL.DETECTOR.NAME"] = "given" if is_blind else "rcnn"
        config["MODEL.RELATION.USE_PIXELS"] &= not is_blind
        stated = config.get("MODEL.RELATION.MIRRORED", ())
        metadata["mirrored"] = mirror_ids(metadata["predicates"], stated).tolist()
