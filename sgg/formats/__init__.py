"""Reading and writing scene graphs, one module per file format."""

from sgg.formats import built_in  # noqa: F401 (fills the registry)
from sgg.formats.catalog import load_dataset, register_dataset
from sgg.formats.format import FORMATS, Format
from sgg.formats.jsonl import graph_writer, write_graphs
from sgg.formats.source_file import SourceFile
from sgg.formats.sources import read_graphs

__all__ = [
    "FORMATS",
    "Format",
    "SourceFile",
    "graph_writer",
    "load_dataset",
    "read_graphs",
    "register_dataset",
    "write_graphs",
]
