"""Detectron2 YAML, read without running code and with a message for each mistake."""

import ast
import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml
from detectron2.config import CfgNode, get_cfg

from sgg.core import InputError
from sgg.core.errors import suggestion
from sgg.core.files import reading

MAX_BASE_DEPTH = 20
MAX_CONFIG_BYTES = 2**20
Overrides = Sequence[tuple[str, Any]]


def training_defaults() -> CfgNode:
    """Detectron2's keys, and those that the loop adds."""
    cfg = get_cfg()
    cfg.SEED = 0
    cfg.OUTPUT_DIR = ""
    cfg.MODEL.DEVICE = "auto"
    cfg.SOLVER.OPTIMIZER = "SGD"
    cfg.SOLVER.ACCUMULATION_STEPS = 1
    cfg.SOLVER.CLIP_GRADIENTS.CLIP_TYPE = "norm"
    cfg.SOLVER.LOG_PERIOD = 20
    return cfg


def shipped_configs() -> Path:
    package = Path(__file__).resolve().parents[1]
    return package / "configs" if (package / "configs").is_dir() else package.parent / "configs"


def find_config(name: str, beside: Path = Path()) -> Path:
    """The user's file or, failing that, the shipped config of that relative name."""
    path = Path(name).expanduser()
    if (beside / path).exists():
        return beside / path
    shipped = shipped_configs() / path.name
    if path.parent in (Path(), Path("configs")) and shipped.is_file():
        return shipped
    known = [f"configs/{config.name}" for config in shipped_configs().glob("*.yaml")]
    raise InputError(f"{beside / path}: no such config file{suggestion(name, known)}")


def load_config(defaults: CfgNode, path: Path, overrides: Overrides = ()) -> CfgNode:
    cfg = defaults.clone()
    for key, value, place in _settings(path):
        assign(cfg, key, value, place)
    for key, value in overrides:
        assign(cfg, key, value, "command line")
    return cfg


def written_value(path: Path, wanted: str) -> Any:
    """What a config file sets a key to, if anything, before it is known which keys it may have."""
    return {key.upper(): value for key, value, _ in _settings(path)}.get(wanted)


def flatten(node: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Dotted keys and plain values, with tuples as lists."""

    def plain(value: Any) -> Any:
        return [plain(item) for item in value] if isinstance(value, list | tuple) else value

    flat: dict[str, Any] = {}
    for key, value in node.items():
        is_section = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if is_section else {prefix + key: plain(value)}
    return flat


def assign(cfg: CfgNode, key: str, value: Any, place: str) -> None:
    *sections, leaf = key.upper().split(".")
    node = cfg
    for section in sections:
        node = node.get(section) if isinstance(node, Mapping) else None
    if not isinstance(node, Mapping) or leaf not in node or isinstance(node[leaf], Mapping):
        raise InputError(f"{place}: unknown config key {key}{suggestion(key, flatten(cfg))}")
    try:
        setattr(node, leaf, _converted(value, node[leaf]))
    except (ValueError, TypeError, SyntaxError, AssertionError, OverflowError) as error:
        example = f"a value like {node[leaf]!r}" if node[leaf] else type(node[leaf]).__name__
        raise InputError(f"{place}: {key} must be {example}, not {value!r:.80}") from error


def _converted(value: Any, current: Any) -> Any:
    """`value`, typed or written as text, with the type of the value that it replaces."""
    if isinstance(current, str):
        if isinstance(value, list | dict):
            raise TypeError
        return "" if value is None else str(value)
    if isinstance(current, bool):
        return bool(["false", "true"].index(str(value).lower()))
    if isinstance(current, list | tuple):
        if isinstance(value, str) and value.lstrip().startswith(("(", "[")):
            value = _parsed_list(value)
        items = value if isinstance(value, list | tuple) else [] if value in ("", None) else [value]
        return type(current)(_converted_item(item, current[0] if current else "") for item in items)
    if current is None and value in (None, "None"):
        return None
    number = float(value)
    if not math.isfinite(number) or (isinstance(current, int) and not number.is_integer()):
        raise ValueError
    return int(number) if isinstance(current, int) else number


def _converted_item(item: Any, example: Any) -> Any:
    fraction_among_integers = isinstance(item, float) and type(example) is int
    return item if fraction_among_integers else _converted(item, example)


def _parsed_list(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError):  # names typed without quotes
        return [item.strip() for item in text.strip()[1:-1].split(",") if item.strip()]


def _settings(path: Path, depth: int = 0) -> Iterator[tuple[str, Any, str]]:
    """A file's entries, after those of its _BASE_ files."""
    if depth > MAX_BASE_DEPTH:
        raise InputError(f"{path}: _BASE_ files form a loop, or nest over {MAX_BASE_DEPTH} deep")
    with reading(path), path.open(encoding="utf-8-sig") as file:
        text = file.read(MAX_CONFIG_BYTES)
    if len(text) == MAX_CONFIG_BYTES:
        raise InputError(f"{path}: larger than the limit of 1 MiB for a config")
    try:
        loader = yaml.SafeLoader(text)
        entries = list(_entries(loader, loader.get_single_node(), path, ""))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: {error.problem}") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path}: not a YAML config") from error
    for key, value, place in sorted(entries, key=lambda entry: entry[0] != "_BASE_"):
        if key != "_BASE_":
            yield key, value, place
            continue
        for base in value if isinstance(value, list) else [value]:
            yield from _settings(find_config(str(base), path.parent), depth + 1)


def _entries(
    loader: yaml.SafeLoader, section: yaml.Node | None, path: Path, prefix: str
) -> Iterator[tuple[str, Any, str]]:
    """(dotted key, value, place) for each setting."""
    if not isinstance(section, yaml.MappingNode):
        raise InputError(f"{path}: not a config: expected lines of KEY: value")
    for key_node, node in section.value:
        key, place = f"{prefix}{key_node.value}", f"{path}, line {key_node.start_mark.line + 1}"
        if isinstance(node, yaml.MappingNode) and key.count(".") < 3:
            yield from _entries(loader, node, path, f"{key}.")
        else:
            yield key, loader.construct_object(node, deep=True), place


def require(cfg: CfgNode, path: Path, rules: Mapping[str, Sequence[Any]]) -> None:
    """Check values against a list of choices, or a (least, most) tuple."""
    values = flatten(cfg)
    for key, allowed in rules.items():
        value = values[key]
        if isinstance(allowed, list) and value not in allowed:
            choices = " or ".join(map(str, allowed))
            raise InputError(f"{path}: {key} must be {choices}, not {value!r}")
        items = value if isinstance(value, list) else [value]
        if isinstance(allowed, tuple) and not all(allowed[0] <= x <= allowed[1] for x in items):
            most = "" if allowed[1] == math.inf else f" and at most {allowed[1]}"
            raise InputError(f"{path}: {key} must be at least {allowed[0]}{most}, not {value}")


TRAINING_RULES: dict[str, Sequence[Any]] = {
    "SEED": (0, 2**32 - 1),
    "DATALOADER.NUM_WORKERS": (0, math.inf),
    "SOLVER.OPTIMIZER": ["SGD", "AdamW"],
    "SOLVER.LR_SCHEDULER_NAME": ["WarmupMultiStepLR", "WarmupCosineLR"],
    "SOLVER.CLIP_GRADIENTS.CLIP_TYPE": ["norm"],
    "SOLVER.WARMUP_METHOD": ["linear"],
    "SOLVER.BASE_LR": (0, math.inf),
    "SOLVER.MOMENTUM": (0, 1),
    "SOLVER.WEIGHT_DECAY": (0, math.inf),
    "SOLVER.WARMUP_ITERS": (0, math.inf),
    "TEST.EVAL_PERIOD": (0, math.inf),
} | {
    f"SOLVER.{key}": (1, math.inf)
    for key in (
        "MAX_ITER",
        "IMS_PER_BATCH",
        "ACCUMULATION_STEPS",
        "CHECKPOINT_PERIOD",
        "LOG_PERIOD",
    )
}
