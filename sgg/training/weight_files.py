"""Opening `.pth` and `.pkl` files without running any code in them."""

import pickle
import re
import warnings
from pathlib import Path
from typing import Any

import torch

from sgg.core import InputError
from sgg.core.files import reading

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
