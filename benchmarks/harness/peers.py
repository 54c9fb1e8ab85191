"""The peers' own environment, which keeps their dependencies out of cloudmail's."""

import subprocess
import sys
from functools import cache
from pathlib import Path

from tests.support.programs import TOOLS

_HOME = TOOLS / "peers"


def pins():
    return Path(__file__).parents[1].joinpath("peers.txt").read_text().split()


@cache
def python():
    """Installs on first use, and again when the pins or Python change."""
    wanted = "\n".join([sys.version, *pins()])
    installed = _HOME / "installed"
    if not installed.exists() or installed.read_text() != wanted:
        print("Installing the peers into .tools/peers", file=sys.stderr)
        subprocess.run([sys.executable, "-m", "venv", "--clear", _HOME], check=True)
        pip = [_HOME / "bin/pip", "install", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, *pins()], check=True, stdout=sys.stderr)
        installed.write_text(wanted)
    return _HOME / "bin/python"
