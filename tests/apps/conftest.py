import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.environments import install, shared_folder
from tests.support.programs import ROOT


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
    with shared_folder(tmp_path_factory, f"django-{request.param}") as folder:
        if not (folder / "bin/cloudmail").exists():
            install(python, folder, f"{ROOT}[postgres,web]", f"django=={request.param}.*", "django-anymail")
    return folder / "bin/python"
