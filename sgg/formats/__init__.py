"""Reading and writing scene graphs, one module per file format."""

from sgg.formats.catalog import load_dataset, register_dataset
from sgg.formats.jsonl import graph_writer, write_graphs
from sgg.formats.sources import read_graphs

__all__ = ["graph_writer", "load_dataset", "read_graphs", "register_dataset", "write_graphs"]
