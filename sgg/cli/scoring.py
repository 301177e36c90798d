"""What `evaluate` and `compare` share."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sgg.cli.arguments import SPLITS, Parser, add_images, positive, refuse_to_overwrite

if TYPE_CHECKING:
    from sgg.evaluation import Comparison, Report


def add_scoring_options(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "--protocol",
        default="motifs",
        type=str.lower,
        help="motifs (default), imp, vrd, strict, openimages, psg or psg_strict",
    )
    add(
        "--train",
        metavar="SOURCE",
        help="the training split, for zero-shot, head, body and tail recall",
    )
    add(
        "--split",
        choices=SPLITS,
        default="test",
        help="of a truth that holds several (default: test)",
    )
    add_images(parser)
    add("--k", type=positive, nargs="+", default=[20, 50, 100], help="default: 20 50 100")
    add(
        "--per-pair",
        type=positive,
        metavar="K",
        help="rank only each pair's best K predicates (default: 1; openimages 2; vrd all)",
    )
    add("--iou", type=float, default=0.5, help="the overlap at which boxes match (default: 0.5)")
    add(
        "--task",
        type=str.lower,
        help="sgdet, sgcls or predcls; by default read off the predictions",
    )
    add("--resamples", type=int, default=1000, metavar="N", help="for the intervals; 0 for none")
    add("--json", type=Path, metavar="FILE", help="also write the report as JSON")
    add("--markdown", type=Path, metavar="FILE", help="also write the report as Markdown")


def scoring_arguments(options: Namespace, *predictions: str) -> dict[str, Any]:
    from sgg.core import InputError
    from sgg.formats import read_graphs

    if options.json and options.markdown and options.json.resolve() == options.markdown.resolve():
        raise InputError(f"{options.json}: --json and --markdown need two files")
    for out in filter(None, (options.json, options.markdown)):
        refuse_to_overwrite(out, *filter(None, (options.truth, options.train, *predictions)))
    return {
        "protocol": options.protocol,
        "train": read_graphs(options.train, "train", options.images) if options.train else None,
        "ks": options.k,
        "per_pair": options.per_pair,
        "iou": options.iou,
        "task": options.task,
        "resamples": options.resamples,
    }


def publish(result: "Report | Comparison", options: Namespace) -> None:
    from sgg.core.files import write_bytes, write_json

    if options.json:
        write_json(options.json, result.to_dict())
    if options.markdown:
        write_bytes(options.markdown, result.markdown().encode())
    print(result)
