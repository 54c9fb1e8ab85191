"""Each release, installed from its commit into an environment of its own."""

import fcntl
import io
import os
import subprocess
import sys
import tarfile

import pytest

from tests.support.programs import ROOT

RELEASES = ["89b2399"]


@pytest.fixture(scope="session", params=RELEASES)
def released(request, tmp_path_factory):
    """The folder that holds that release's programs and its Python."""
    archive = subprocess.run(["git", "archive", request.param], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip(f"commit {request.param} is needed: run the tests in a clone with its whole history")
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / request.param
    with folder.with_suffix(".lock").open("w") as lock:  # The test processes share one installation.
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "venv/bin/cloudmail").exists():
            install(archive.stdout, folder)
    return folder / "venv/bin"


def install(archive, folder):
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder / "source", filter="data")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "venv/bin/python"]
    subprocess.run([*pip, "install", "--quiet", f"{folder / 'source'}[postgres]"], check=True)
