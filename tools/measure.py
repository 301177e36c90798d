"""Timing a fresh process, as a user's command would run."""

import os
import subprocess
import sys
import time
from typing import NamedTuple


class Measurement(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory
    output: str


def run_python(*arguments: object) -> Measurement:
    started = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return Measurement(time.perf_counter() - started, usage.ru_maxrss / unit, output)


def run_sgg(*arguments: object) -> Measurement:
    return run_python("-c", "from sgg.cli import main; raise SystemExit(main())", *arguments)
