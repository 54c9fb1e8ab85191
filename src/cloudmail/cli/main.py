"""The `cloudmail` program."""

import sys

from cloudmail.cli import doctor, inspect, manage, preview, send
from cloudmail.cli.program import Version, new_app, run_app

app = new_app("Queue, follow and steer mail. A setting that is left out comes from CLOUDMAIL_<NAME>.")
app.command()(send.send)
app.command()(inspect.status)
app.command("list")(inspect.list_mail)
app.command()(inspect.stats)
app.command()(manage.retry)
app.command()(manage.cancel)
app.command()(manage.purge)
app.command()(manage.setup)
app.command()(doctor.doctor)
app.command()(preview.preview)


@app.callback()
def _options(version: Version = False) -> None:
    pass


def run() -> None:
    run_app(app, "cloudmail", sys.argv[1:] or ["--help"])
