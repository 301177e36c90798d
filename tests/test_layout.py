"""What keeps the package easy to find one's way in."""

from collections import Counter
from graphlib import TopologicalSorter

import grimp
from helpers import ROOT


def test_no_two_modules_have_one_name():
    names = Counter(path.name for path in ROOT.glob("sgg/**/[!_]*.py"))
    assert [name for name, count in names.items() if count > 1] == []


def test_there_is_no_import_cycle():
    graph = grimp.build_graph("sgg", exclude_type_checking_imports=True, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # which raises on a cycle
    assert order.index("sgg.modeling.graph_rcnn") < order.index("sgg.engine.objective")
