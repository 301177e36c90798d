"""The `sgg` command. Each command's module imports what it needs only when it runs."""

import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from itertools import pairwise

from sgg.cli.arguments import UsageError

COMMANDS = {
    "predict": "turn any photos into scene graphs",
    "evaluate": "score any model's predictions",
    "compare": "score two models' predictions, with paired intervals",
    "sweep": "train several seeds, heads and settings",
    "table": "put runs or reports into a table for a paper",
    "convert": "write a data set in another format",
    "split": "divide a data set into train, val and test",
    "check": "count a data set and list its problems",
    "draw": "draw ground truth or predictions",
    "align": "find the same objects across frames or views",
    "transfer": "carry keypoints, a mask or parts to other photos",
}


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a terminal may lack the letters of a label
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = list(sys.argv[1:] if argv is None else argv)
    command = _take_command(arguments)
    module = import_module(f"sgg.cli.{command}")
    try:
        options = module.parse(arguments)
    except UsageError as error:
        return _fail(error)

    from sgg.core import InputError
    from sgg.core.registry import load_plugin

    try:
        for plugin in vars(options).pop("plugin") or ():
            load_plugin(plugin)
        status = module.run(options)
        sys.stdout.flush()
    except BrokenPipeError:  # as in `sgg evaluate ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except InputError as error:
        return _fail(error)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else error)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return 130
    return status or 0


def _take_command(arguments: list[str]) -> str:
    """Removes the command's name, before which only plug-ins may stand."""
    for place, (before, word) in enumerate(pairwise(["", *arguments])):
        if before != "--plugin" and word.partition("=")[0] != "--plugin":
            return arguments.pop(place) if word in COMMANDS else "experiment"
    return "experiment"


def _fail(cause: object) -> int:
    print("error:", " ".join(str(cause).splitlines()), file=sys.stderr)
    return 2
