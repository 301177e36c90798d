"""Timing a fresh process, as a user's command would run."""

import subprocess
import sys
from typing import NamedTuple

# A child starts with its parent's peak memory, so a small process must stand in between.
LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
status = subprocess.call(sys.argv[1:])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print("", time.perf_counter() - started, peak, sep="\\t")
sys.exit(status)
"""


class Measurement(NamedTuple):
    seconds: float
    megabytes: float  # peak resident memory
    output: str


def run_python(*arguments: object) -> Measurement:
    command = [sys.executable, *map(str, arguments)]
    run = subprocess.run(
        [sys.executable, "-c", LAUNCHER, *command], stdout=subprocess.PIPE, text=True
    )
    if run.returncode:
        raise SystemExit(f"{command} failed")
    output, seconds, peak = run.stdout.rsplit("\t", 2)
    return Measurement(
        float(seconds), int(peak) / (2**20 if sys.platform == "darwin" else 2**10), output
    )


def run_sgg(*arguments: object) -> Measurement:
    return run_python("-c", "from sgg.cli import main; raise SystemExit(main())", *arguments)
