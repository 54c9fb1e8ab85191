"""The hardware and versions behind the figures."""

import os
import platform
import re
import sqlite3
from importlib.metadata import version
from pathlib import Path

from benchmarks.harness import peers
from tests.support import azurite

_OURS = ("cloudmail", "azure-storage-queue", "azure-data-tables", "SQLAlchemy", "psycopg")


def describe_machine():
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    hardware = f"{os.cpu_count()} cores of {_processor()}, {memory:.0f} GiB, {platform.system()} {platform.release()}"
    versions = [
        f"Python {platform.python_version()}",
        f"SQLite {sqlite3.sqlite_version}",
        f"Azurite {azurite.VERSION}",
        *(f"{name} {version(name)}" for name in _OURS),
    ]
    theirs = ", ".join(re.sub(r"(\[.*\])?==", " ", pin) for pin in peers.pins())
    return f"Contenders, servers and sinks share one machine: {hardware}.\n\n{', '.join(versions)}. Peers: {theirs}."


def _processor():
    details = Path("/proc/cpuinfo")
    model = details.exists() and re.search(r"model name\s*: (.+)", details.read_text())
    return model[1] if model else platform.machine()
