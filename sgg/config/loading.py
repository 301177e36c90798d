"""Reading Detectron2's YAML configs.

Detectron2's own merging would run code in a file, and names no line for a mistake.
"""

import ast
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml
from yacs.config import CfgNode

from sgg.config import keys
from sgg.core import InputError
from sgg.core.errors import suggestion
from sgg.core.files import reading

MAX_BASE_DEPTH = 20
MAX_CONFIG_BYTES = 2**20
Settings = Mapping[str, Any]  # by dotted key
Entry = tuple[str, Any, str]  # a dotted key, its value, and the place that set it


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


def load_config(path: Path, overrides: Settings | None = None) -> CfgNode:
    """A scene-graph config, checked. `overrides` are typed values, or a command line's text."""
    entries, overrides = list(file_entries(path)), overrides or {}
    settings = merged_settings(entries, overrides, keys.DEFAULTS)
    sees_no_photos = settings["MODEL.TRAINING"] == "boxes"
    if sees_no_photos and settings["INPUT.RANDOM_FLIP"] != "none":
        # Not set in the config file, because forbidding flips says that a mirror changes the truth.
        chiral = keys.DEFAULTS | {"MODEL.RELATION.CHIRAL": True}
        settings = merged_settings(entries, overrides, chiral)
    settings["MODEL.DETECTOR.NAME"] = settings["MODEL.DETECTOR.NAME"] or (
        "given" if sees_no_photos else "rcnn"
    )
    settings["MODEL.RELATION.USE_PIXELS"] &= not sees_no_photos
    require(settings, path, keys.RULES)
    if settings["MODEL.RELATION.TEXT.ENCODER"]:
        require(settings, f"{path}, with MODEL.RELATION.TEXT.ENCODER", keys.TEXT_ENCODER_RULES)
    cfg = as_config(settings)
    sizes, sampling = cfg.INPUT.MIN_SIZE_TRAIN, cfg.INPUT.MIN_SIZE_TRAIN_SAMPLING
    if not sizes or (sampling == "range" and (len(sizes) != 2 or sizes[0] > sizes[1])):
        raise InputError(f"{path}: INPUT.MIN_SIZE_TRAIN {sizes} is not a {sampling} of sizes")
    if cfg.MODEL.RELATION.FREQUENCY_ONLY and cfg.MODEL.TRAINING == "detector":
        raise InputError(f"{path}: is for a detector alone; --use_freq_prior needs an sgg config")
    if not all(str(k).isdecimal() and int(k) for k in cfg.TEST.PER_PAIR):
        raise InputError(f"{path}: TEST.PER_PAIR lists numbers from 1, not {cfg.TEST.PER_PAIR}")
    cfg.TEST.PER_PAIR = list(map(int, cfg.TEST.PER_PAIR))
    if len(cfg.INPUT.WINDOW) != 2:
        raise InputError(f"{path}: INPUT.WINDOW is a height and a width, not {cfg.INPUT.WINDOW}")
    if len(names := cfg.MODEL.RELATION.MIRRORED) != 2 * (len(set(names)) // 2):
        raise InputError(f"{path}: MODEL.RELATION.MIRRORED lists different predicates two by two")
    return cfg


def detectron2_defaults() -> dict[str, Any]:
    from detectron2.config import get_cfg

    return flatten(get_cfg())


def merged_settings(
    entries: Iterable[Entry], overrides: Settings, defaults: Settings
) -> dict[str, Any]:
    """Detectron2's defaults, then ours, then a file's entries, then the overrides."""
    settings = detectron2_defaults() | flatten(defaults)
    typed = [(key, value, "command line") for key, value in overrides.items()]
    for key, value, place in [*entries, *typed]:
        if (name := key.upper()) not in settings:
            raise InputError(f"{place}: unknown config key {key}{suggestion(key, settings)}")
        try:
            before, settings[name] = settings[name], _converted(value, settings[name])
        except (ValueError, TypeError, SyntaxError, OverflowError) as error:
            before = settings[name]
            example = f"a value like {before!r}" if before else type(before).__name__
            raise InputError(f"{place}: {key} must be {example}, not {value!r:.80}") from error
        if name.startswith(keys.UNSUPPORTED) and settings[name] != before:
            raise InputError(f"{place}: {key} is not supported here; leave it at {before!r}")
    return settings


def as_config(settings: Settings) -> CfgNode:
    tree: dict[str, Any] = {}
    for key, value in settings.items():
        *sections, leaf = key.split(".")
        node = tree
        for section in sections:
            node = node.setdefault(section, {})
        node[leaf] = value
    return CfgNode(tree)


def flatten(node: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Dotted keys and plain values, with tuples as lists."""

    def plain(value: Any) -> Any:
        return [plain(item) for item in value] if isinstance(value, list | tuple) else value

    flat: dict[str, Any] = {}
    for key, value in node.items():
        is_section = isinstance(value, Mapping)
        flat |= flatten(value, f"{prefix}{key}.") if is_section else {prefix + key: plain(value)}
    return flat


def _converted(value: Any, current: Any) -> Any:
    """`value`, typed or written as text, with the type of the value that it replaces."""
    if isinstance(current, str):
        if isinstance(value, list | dict):
            raise TypeError
        return "" if value is None else str(value)
    if isinstance(current, bool):
        return bool(["false", "true"].index(str(value).lower()))
    if isinstance(current, list):
        if isinstance(value, str) and value.lstrip().startswith(("(", "[")):
            value = _parsed_list(value)
        items = value if isinstance(value, list | tuple) else [] if value in ("", None) else [value]
        return [_converted_item(item, current[0] if current else "") for item in items]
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


def file_entries(path: Path, depth: int = 0) -> Iterator[Entry]:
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
            yield from file_entries(find_config(str(base), path.parent), depth + 1)


def _entries(
    loader: yaml.SafeLoader, section: yaml.Node | None, path: Path, prefix: str
) -> Iterator[Entry]:
    if not isinstance(section, yaml.MappingNode):
        raise InputError(f"{path}: not a config: expected lines of KEY: value")
    for key_node, node in section.value:
        key, place = f"{prefix}{key_node.value}", f"{path}, line {key_node.start_mark.line + 1}"
        if isinstance(node, yaml.MappingNode) and key.count(".") < 3:
            yield from _entries(loader, node, path, f"{key}.")
        else:
            yield key, loader.construct_object(node, deep=True), place


def require(settings: Settings, path: Path | str, rules: keys.Rules) -> None:
    for key, allowed in rules.items():
        value = settings[key]
        items = value if isinstance(value, list) else [value]
        if isinstance(allowed, list) and not (items and all(item in allowed for item in items)):
            choices = " or ".join(map(str, allowed))
            raise InputError(f"{path}: {key} must be {choices}, not {value!r}")
        if isinstance(allowed, tuple) and not all(allowed[0] <= x <= allowed[1] for x in items):
            most = "" if allowed[1] == math.inf else f" and at most {allowed[1]}"
            raise InputError(f"{path}: {key} must be at least {allowed[0]}{most}, not {value}")
