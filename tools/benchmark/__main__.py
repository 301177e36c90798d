"""Time inference, training and every command beside the yardstick Y, on generated inputs."""

import argparse
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from tools.arguments import reporting_errors
from tools.benchmark.commands import commands
from tools.benchmark.models import heads, inference, training, yardstick

PARTS = {part.__name__: part for part in (inference, heads, training, commands)}


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.benchmark", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(PARTS), default=list(PARTS))
    options = parser.parse_args()
    warnings.filterwarnings("ignore", message="torch.meshgrid")
    y, gpu = yardstick(), torch.cuda.is_available()
    print(f"Y = {y:.3f} s on {torch.cuda.get_device_name() if gpu else 'the CPU'}")
    print(f"CPU threads: {torch.get_num_threads()}")
    for name in options.only:
        with reporting_errors(parser), TemporaryDirectory() as scratch:
            print(
                f"\n{PARTS[name].__doc__}\n\n{PARTS[name](y, Path(scratch)).markdown()}", flush=True
            )


if __name__ == "__main__":
    main()
