"""Choosing a device and a precision."""

import os
import shutil
import subprocess

import torch

from sgg.core import InputError


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    kind, _, index = str(name).partition(":")
    if name != "cpu" and not (kind == "cuda" and index.isdecimal()):
        raise InputError(f"MODEL.DEVICE must be auto, cpu, cuda or cuda:N, not {name!r}")
    if kind == "cuda" and int(index) >= (present := torch.cuda.device_count()):
        raise InputError(f"MODEL.DEVICE: there is no {name}; torch sees {present} GPUs")
    return torch.device(name)


def refuse_an_idle_gpu() -> None:
    """A job that was given a GPU must not spend days on the CPU."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if torch.cuda.is_available() or is_hidden or not shutil.which("nvidia-smi"):
        return
    if b"GPU 0" in subprocess.run(["nvidia-smi", "-L"], capture_output=True).stdout:
        remedy = "start the command with ./run on this machine, or install a CUDA build"
        if torch.version.cuda:
            remedy = f"update the driver for CUDA {torch.version.cuda}, or install an older build"
        raise InputError(
            f"this machine has a GPU that torch {torch.__version__} cannot use: {remedy}. "
            "To train on the CPU, add MODEL.DEVICE cpu"
        )


def has_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def mixed_precision(device: torch.device, wanted: bool) -> torch.autocast:
    """bfloat16 where the hardware has it; emulating it would be slower than float32."""
    return torch.autocast(device.type, torch.bfloat16, enabled=wanted and has_bfloat16(device))
