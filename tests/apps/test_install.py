"""The package as a user gets it: outside the checkout, with no extra."""

import shutil
import subprocess
import sys
from pathlib import Path

from tests.cli.programs import cloudmail, dispatch, one_line
from tests.support.programs import ROOT


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", "--quiet", *map(str, arguments)], check=True)


def git_repository():
    """A repository of the files as they are now, so that the test sees uncommitted changes too."""
    repository = Path("repository").absolute()
    for folder in ("src", "templates"):
        shutil.copytree(ROOT / folder, repository / folder)
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, repository)
    for command in ("init", "add .", "-c user.name=test -c user.email=test@example.com commit --no-gpg-sign -m test"):
        subprocess.run(["git", *command.split()], cwd=repository, check=True, capture_output=True)
    return repository


def test_from_a_git_url_and_from_a_wheel_it_sends_and_dispatches(azure_url, sqlite_url, queue, smtp):
    repository, bin = git_repository(), Path("venv/bin").absolute()
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "venv"], check=True)
    pip("wheel", "--no-deps", "--wheel-dir", "dist", repository)
    Path("context.json").write_text('{"url": "https://example.com/reset"}')
    reset = (
        "--from",
        "a@example.com",
        "--to",
        "b@example.com",
        "--template",
        "password_reset",
        "--context",
        "context.json",
    )

    for store, source in [
        (azure_url, [f"git+{repository.as_uri()}"]),
        (sqlite_url, ["--force-reinstall", "--no-deps", *Path("dist").glob("*.whl")]),
    ]:
        pip("--python", bin / "python", "install", "--no-compile", *source)
        cloudmail("send", *reset, "--store", store, "--queue", queue, bin=bin)
        dispatch("--drain", "--store", store, "--queue", queue, "--relay", smtp.url, bin=bin)

    assert [b"example.com/reset" in mail.raw for mail in smtp.mails] == [True, True]
    assert list(Path("venv").glob("lib/*/site-packages/cloudmail/py.typed"))
    assert "postgres extra" in one_line(cloudmail("stats", "--store", "postgres://localhost/app", bin=bin, code=2))
    assert "web extra" in one_line(cloudmail("serve", bin=bin, code=2))
