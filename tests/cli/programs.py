"""Running the installed programs as a user does."""

import json
import os
import subprocess
import sys
from pathlib import Path

BIN = Path(sys.executable).parent


def run(program, *arguments, code=0, bin=BIN, env=None, **options):
    done = subprocess.run(
        [bin / program, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=200,
        env={**os.environ, **(env or {})},
        **options,
    )
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done


def cloudmail(*arguments, **options):
    return run("cloudmail", *arguments, **options)


def dispatch(*arguments, **options):
    return run("cloudmail-dispatch", *arguments, **options)


def report(*arguments, **options):
    return json.loads(cloudmail(*arguments, "--json", **options).stdout)


def one_line(done):
    [line] = [line for line in done.stderr.splitlines() if "no store is set, so" not in line]
    return line
