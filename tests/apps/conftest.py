import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.programs import ROOT


def _install_beside(python, folder, *packages):
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    subprocess.run([*pip, "install", "--quiet", "--no-compile", *packages], check=True)
    return folder / "bin/python"


@pytest.fixture(scope="session", params=["5.2", "6.1"])
def django_python(request, tmp_path_factory):
    """A Python with cloudmail and that release of Django."""
    import django

    if django.get_version().startswith(request.param):
        return Path(sys.executable)
    newer = (shutil.which(f"python3.{minor}") for minor in (14, 13, 12))
    found = [os.environ.get("CLOUDMAIL_TEST_PYTHON312"), sys.version_info >= (3, 12) and sys.executable, *newer]
    working = (
        python for python in found if python and not subprocess.run([python, "-V"], capture_output=True).returncode
    )
    if (python := next(working, None)) is None:
        pytest.skip("Django 6.1 needs Python 3.12: name one in CLOUDMAIL_TEST_PYTHON312")
    return _install_beside(python, tmp_path_factory.mktemp("django"), ROOT, f"django=={request.param}.*")
