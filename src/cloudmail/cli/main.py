"""The `cloudmail` program."""

import sys

from cloudmail.cli import doctor, follow, preview, send, steer
from cloudmail.cli.program import new_app, run_app

app = new_app("Queue, follow and steer mail. A setting that is left out comes from CLOUDMAIL_<NAME>.")
app.command()(send.send)
app.command()(follow.status)
app.command("list")(follow.list_mail)
app.command()(follow.stats)
app.command()(steer.retry)
app.command()(steer.cancel)
app.command()(steer.purge)
app.command()(steer.setup)
app.command()(doctor.doctor)
app.command()(preview.preview)


def run() -> None:
    run_app(app, "cloudmail", sys.argv[1:] or ["--help"])
