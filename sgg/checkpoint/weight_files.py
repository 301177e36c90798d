"""Opening `.pth` and `.pkl` files without running any code in them."""

import hashlib
import logging
import pickle
import re
import shutil
import warnings
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import torch

from sgg.core import InputError
from sgg.core.files import atomic_file, reading

logger = logging.getLogger(__name__)
MODEL_ZOO = "detectron2://", "https://dl.fbaipublicfiles.com/detectron2/"
SHIPPED = "sgg://", f"{Path(__file__).parents[1]}/"
_ARRAY_PARTS = {
    ("_codecs", "encode"),
    ("collections", "OrderedDict"),
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        module = module.replace("numpy.core.", "numpy._core.")
        if (module, name) not in _ARRAY_PARTS:
            raise pickle.UnpicklingError(f"GLOBAL {module}.{name}")
        return super().find_class(module, name)


def load_weight_file(path: Path) -> dict[str, Any]:
    with reading(path), path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            if path.suffix.lower() == ".pkl":
                content = _ArrayUnpickler(file, encoding="latin1").load()
            else:
                content = torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # a damaged pickle can raise anything
            if code := re.search(r"GLOBAL ([\w.]+)", str(error)):
                raise InputError(f"{path}: refused: it would run code ({code[1]})") from error
            raise InputError(f"{path}: truncated, damaged or not a weights file") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: not a weights file: it holds a {type(content).__name__}")
    return content


def local_copy(weights: str) -> Path:
    """The path itself or, for an address, a download of it that is known to open."""
    if not (url := weights.replace(*MODEL_ZOO)).startswith(("http://", "https://")):
        return Path(weights.replace(*SHIPPED)).expanduser()
    address = url.partition("?")[0]  # the rest may be a token
    name = f"{hashlib.sha256(url.encode()).hexdigest()[:12]}-{address.rpartition('/')[2]}"
    path = Path(torch.hub.get_dir(), "checkpoints", name)
    try:
        if not path.exists():
            logger.info("Downloading %s", address)
            with urlopen(url) as response, atomic_file(path) as file:
                shutil.copyfileobj(response, file)
        load_weight_file(path)
    except (OSError, HTTPException, InputError) as error:
        path.unlink(missing_ok=True)
        raise InputError(
            f"MODEL.WEIGHTS: cannot download {address} ({error}); fetch it yourself and give its "
            'path instead, or pass MODEL.WEIGHTS "" to train from random weights'
        ) from error
    return path
