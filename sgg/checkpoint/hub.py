"""Models from the Hugging Face hub: fetched once, then opened with no network and no code."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from sgg.core import InputError
from sgg.core.optional import import_optional

WEIGHTS = ("model*.safetensors*", "pytorch_model*.bin*")  # the second is read with weights_only
SETTINGS = ("*config.json", "tokenizer.json", "special_tokens_map.json", "vocab.*", "merges.txt")
# The models that shipped weights and configs were measured with.
REVISIONS = {
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "google/owlvit-base-patch32": "cbc355fb364588351c5d51c7f74465e8e7ec6f72",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}


def import_transformers() -> Any:
    transformers = import_optional("transformers", "this model", extra="predict")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    return transformers


def model_folder(name: str, needed: Sequence[str]) -> Path:
    """The folder `name`, or where the hub's model of that name lies with its `needed` files."""
    import_transformers()
    from huggingface_hub import errors, model_info, snapshot_download, try_to_load_from_cache, utils

    def is_whole(folder: Path) -> bool:
        has_weights = any(file.is_file() for pattern in WEIGHTS for file in folder.glob(pattern))
        return has_weights and all(any(folder.glob(file)) for file in needed)

    files = f"{', '.join(needed)} and model.safetensors"
    if (own := Path(name).expanduser()).is_dir():
        if not is_whole(own):
            raise InputError(f"{own}: is not a model's folder, which holds {files}")
        return own
    if is_whole(by_hand := Path(torch.hub.get_dir(), name)):
        return by_hand
    try:
        cached = try_to_load_from_cache(name, "config.json", revision=REVISIONS.get(name))
        if isinstance(cached, str) and is_whole(Path(cached).parent):
            return Path(cached).parent
        model_info(name)  # fails at once where a download would keep trying
        if sys.stderr.isatty():
            utils.enable_progress_bars()
        for weights in WEIGHTS:
            wanted: Any = {"revision": REVISIONS.get(name), "allow_patterns": [*SETTINGS, weights]}
            if is_whole(folder := Path(snapshot_download(name, **wanted))):
                return folder
    except (errors.HFValidationError, errors.RepositoryNotFoundError) as error:
        raise InputError(f"{name}: no such folder, nor a public model on huggingface.co") from error
    except Exception as error:  # the hub's client and its HTTP library share no base class
        raise InputError(
            f"{name}: not cached, and it cannot be downloaded ({type(error).__name__}). "
            f"Download {files} from https://huggingface.co/{name}/tree/main "
            f"and put them in {by_hand}"
        ) from error
    raise InputError(f"{name}: this model does not come with {files}")


def load_pretrained(loader: Any, folder: Path, name: str, **options: Any) -> Any:
    """`loader` is one of transformers' Auto classes."""
    try:
        return loader.from_pretrained(
            folder, local_files_only=True, trust_remote_code=False, **options
        )
    except Exception as error:  # a damaged or foreign file can raise anything
        if folder.parent.name == "snapshots" and type(error).__name__ == "SafetensorError":
            for link in folder.glob(WEIGHTS[0]):
                link.resolve().unlink()
            raise InputError(f"{name}: its download was damaged; run the command again") from error
        cause = str(error).strip().partition("\n")[0]
        raise InputError(f"{name}: cannot load it: {cause:.300}") from error
