"""What the import contracts in pyproject.toml cannot say about the shape of the source."""

import graphlib
import re

import grimp

from tests.support.programs import ROOT


def test_no_modules_import_each_other_in_a_cycle():
    graph = grimp.build_graph("cloudmail", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 100


def test_dispatch_names_no_provider():
    paths = list(ROOT.glob("src/cloudmail/dispatch/**/*.py"))
    assert paths
    assert [path for path in paths if re.search(r"(?i)smtp|resend", path.read_text(encoding="utf-8"))] == []
