"""What Detectron2's `comm` lacks for the processes that `torchrun` starts."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import distributed as dist


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Join the other processes, if there are any."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or dist.is_initialized():
        yield
        return
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    yield
    # Not reached after an error: the process must then exit, not wait for the others.
    dist.destroy_process_group()


def share_buffers(module: torch.nn.Module) -> None:
    """Give every process the first one's batch-norm statistics, which are the ones it saves."""
    for buffer in module.buffers() if dist.is_initialized() else ():
        shared = buffer.contiguous()
        dist.broadcast(shared, src=0)
        buffer.copy_(shared)
