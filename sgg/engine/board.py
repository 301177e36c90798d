"""TensorBoard output."""

import time
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np
from detectron2.utils import comm
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard import summary

from sgg.core import InputError


class Board(AbstractContextManager["Board"]):
    """Events in `folder`, from `first_step` on.

    Detectron2's writer has a thread that dies with a traceback when the disk is full.
    """

    def __init__(self, folder: Path, first_step: int) -> None:
        self.path = folder / f"events.out.tfevents.{time.time_ns()}"
        self.records = None
        if comm.is_main_process():
            folder.mkdir(exist_ok=True)
            self.records = RecordWriter(self.path.open("wb", buffering=0))
        self._write(file_version="brain.Event:2")
        # Tells TensorBoard to drop what an interrupted run logged beyond its checkpoint.
        self._write(step=first_step + 1, session_log=SessionLog(status=SessionLog.START))

    def __exit__(self, *exception: object) -> None:
        if self.records is not None:
            self.records.close()

    def _write(self, **fields: object) -> None:
        if self.records is not None:
            try:
                self.records.write(Event(wall_time=time.time(), **fields).SerializeToString())
            except OSError as error:
                raise InputError(f"{self.path}: cannot write: {error.strerror}") from error

    def add_scalars(self, values: dict[str, float], step: int) -> None:
        for name, value in values.items():
            self._write(step=step, summary=summary.scalar(name, value))

    def add_pictures(self, pictures: dict[str, np.ndarray], step: int) -> None:
        for name, picture in pictures.items():
            self._write(step=step, summary=summary.image(name, picture, dataformats="HWC"))
