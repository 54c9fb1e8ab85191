"""Each page's Python runs as written, top to bottom, in an empty folder."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import ROOT

PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_in(page):
    return "\n\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("page", list(filter(python_in, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page):
    code = python_in(page)
    Path("test_page.py").write_text(code, encoding="utf-8")
    runner = ["-m", "pytest", "-q"] if "\ndef test_" in code else []
    done = subprocess.run([sys.executable, *runner, "test_page.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
