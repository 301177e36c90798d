"""Time inference, training and every command beside the yardstick Y, on generated inputs."""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from sgg.core.tables import Table
from tools.arguments import reporting_errors
from tools.benchmark.commands import commands, own_photos
from tools.benchmark.models import heads, inference, training, yardstick

PARTS = {part.__name__: part for part in (inference, heads, training, commands)}


def main() -> None:
    parser = argparse.ArgumentParser("python -m tools.benchmark", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(PARTS), default=list(PARTS))
    parser.add_argument("--count", type=int, default=41, help="how many photos --predict times")
    parser.add_argument(
        "--predict",
        nargs=argparse.REMAINDER,
        help="time only `sgg predict`, on your own photos: a folder, then any flags for it",
    )
    options = parser.parse_args()
    if options.predict == [] or options.count < 2:
        parser.error("--predict needs a folder of photos, and a --count of 2 or more")
    warnings.filterwarnings("ignore", message="torch.meshgrid")
    y, gpu = yardstick(), torch.cuda.is_available()
    print(f"Y = {y:.3f} s on {torch.cuda.get_device_name() if gpu else 'the CPU'}")
    print(f"CPU threads: {torch.get_num_threads()}")
    parts: list[Callable[..., Table]] = [PARTS[name] for name in options.only]
    given = (options.predict, options.count) if options.predict else ()
    for part in [own_photos] if given else parts:
        with reporting_errors(parser), TemporaryDirectory() as scratch:
            print(f"\n{part.__doc__}\n\n{part(y, Path(scratch), *given).markdown()}", flush=True)


if __name__ == "__main__":
    main()
