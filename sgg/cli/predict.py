"""Turn photos into scene graphs: DIR/graphs.jsonl, pictures, and DIR/index.html to explore them."""

import re
from argparse import Namespace
from pathlib import Path

from sgg.cli.arguments import Parser, add_object_price

EPILOG = "Run it again to finish an interrupted run, or to add photos."


def parse(arguments: list[str]) -> Namespace:
    parser = Parser("predict", __doc__, EPILOG)
    add = parser.add_argument
    add("photos", nargs="*", metavar="PHOTO", help="a file, a folder or a glob")
    add("--out", type=Path, required=True, metavar="DIR")
    add("--weights", type=Path, metavar="F", help="any checkpoint (default: the shipped model)")
    add("--boxes", metavar="SOURCE", help="relate its objects; without PHOTO, in all its images")
    add(
        "--detector",
        metavar="D",
        help="find the objects with a transformers model such as facebook/detr-resnet-50, an "
        "R-CNN checkpoint, or Detectron2's config or weights (default: the weights' own detector)",
    )
    listed = "separated by commas, or a .txt file with one a line"
    add("--objects", metavar="NAMES", help=f"what to look for: {listed}")
    add("--predicates", metavar="PHRASES", help=f"the relations to find: {listed}")
    add("--min-object-score", type=float, metavar="S", help="of a detection that is kept")
    add("--device", default="auto", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    add("--no-pictures", dest="pictures", action="store_false", help="write only graphs.jsonl")
    add_object_price(parser)
    options = parser.parse_intermixed_args(arguments)
    if not (options.photos or options.boxes):
        parser.error("give a photo, a folder or --boxes")
    if options.boxes and (options.detector or options.min_object_score is not None):
        parser.error("--boxes replaces the detector, so --detector and its score do not apply")
    return options


def run(options: Namespace) -> None:
    from sgg.inference.predict_run import PredictRun

    options.objects, options.predicates = map(_names, (options.objects, options.predicates))
    PredictRun(**vars(options)).run()


def _names(text: str | None) -> list[str] | None:
    from sgg.core.files import reading

    if text is None:
        return None
    if text.lower().endswith(".txt"):
        with reading(path := Path(text).expanduser()):
            text = path.read_text(encoding="utf-8-sig")
    return [name.strip() for name in re.split("[,\n]", text) if name.strip()]
