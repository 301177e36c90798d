"""Carry a photo's keypoints, mask or scene graph to other photos of the same kind of object."""

from argparse import Namespace
from pathlib import Path

from sgg.cli.arguments import Parser


def parse(arguments: list[str]) -> Namespace:
    parser = Parser("transfer", __doc__)
    add = parser.add_argument
    add("photo", type=Path, help="the annotated photo")
    add(
        "annotation",
        type=Path,
        help="its keypoints (.csv with name,x,y, or .mat), mask (.png) or scene graph (.jsonl)",
    )
    add("targets", nargs="+", metavar="target", help="photos, or folders of them")
    add("--weights", type=Path, required=True, metavar="FILE", help="a correspondence checkpoint")
    add("--out", type=Path, required=True, metavar="DIR")
    add(
        "--min-matchability",
        type=float,
        metavar="P",
        help="drop what is less likely to show in the target (default: 0.1; 0 keeps all)",
    )
    add("--mirrored", action="store_true", help="the targets face the other way than the photo")
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    options = parser.parse_intermixed_args(arguments)
    if not 0 <= (options.min_matchability or 0) <= 1:
        parser.error("--min-matchability takes a number from 0 to 1")
    return options


def run(options: Namespace) -> None:
    from sgg.core.errors import counted
    from sgg.correspondence import Transfer
    from sgg.correspondence.transfer.job import TransferJob
    from sgg.correspondence.transfer.warp import MIN_MATCHABILITY
    from sgg.engine.progress import console_log

    job = TransferJob(options.photo, options.annotation, options.targets, options.out)
    least = MIN_MATCHABILITY if options.min_matchability is None else options.min_matchability
    with console_log():
        kept = job.run(Transfer.load(options.weights, options.device), least, options.mirrored)
    print(
        f"{options.out}: {counted(len(job.given), job.given.noun)} carried to "
        f"{counted(len(kept), 'photo')}; dropped as not matchable: "
        f"{len(job.given) * len(kept) - sum(kept):,} of {len(job.given) * len(kept):,}"
    )
    if options.mirrored and (dropped := job.unmirrorable()):
        print(f"Dropped, as having a side but no known opposite: {counted(dropped, 'relation')}")
