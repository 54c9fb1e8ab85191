"""Each release, installed from its commit into an environment of its own."""

import io
import subprocess
import sys
import tarfile

import pytest

from tests.support.environments import install, shared_folder
from tests.support.programs import ROOT


@pytest.fixture(scope="session")
def released(request, tmp_path_factory):
    """The folder that holds the programs and the Python of the release that the test names."""
    archive = subprocess.run(["git", "archive", request.param], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"commit {request.param} is needed: run the tests in a clone with its whole history")
    with shared_folder(tmp_path_factory, request.param) as folder:
        if not (folder / "venv/bin/cloudmail").exists():
            with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
                files.extractall(folder / "source", filter="data")
            install(sys.executable, folder / "venv", f"{folder / 'source'}[postgres]")
    return folder / "venv/bin"
