"""The shape of the source: what may import what."""

import ast
import graphlib
import re

from tests.support.programs import ROOT

SOURCE = ROOT / "src"
MODULES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in SOURCE.glob("cloudmail/**/*.py")
}


def imports(module):
    """The modules of cloudmail that it names, in functions and for type checking too."""
    for node in ast.walk(ast.parse(MODULES[module].read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.module in MODULES:
            for alias in node.names:
                yield name if (name := f"{node.module}.{alias.name}") in MODULES else node.module


def test_no_import_cycle():
    order = list(graphlib.TopologicalSorter({module: set(imports(module)) for module in MODULES}).static_order())
    assert len(order) == len(MODULES) > 100


def test_dispatch_names_no_provider_or_store():
    for module, path in MODULES.items():
        if module.startswith("cloudmail.dispatch"):
            assert not re.search(r"(?i)smtp|resend", path.read_text(encoding="utf-8")), module
            assert not any(re.search(r"stores\.(sql|azure)", name) for name in imports(module)), module


def test_the_rules_are_pure():
    pure = ("dispatch.routing.breaker", "dispatch.routing.suspicion", "model.transitions")
    pure += tuple(name.removeprefix("cloudmail.") for name in MODULES if ".dispatch.rules." in name)
    for module in pure:
        text = MODULES[f"cloudmail.{module}"].read_text(encoding="utf-8")
        assert not re.search(r"(?m)^(import|from) (time|datetime|random|threading|logging)\b", text), module
