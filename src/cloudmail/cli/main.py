"""The `cloudmail` program."""

import sys
from collections.abc import Callable

from cloudmail.cli import (
    bounces,
    campaigns,
    doctor,
    inspect,
    maintain,
    manage,
    preview,
    send,
    serve,
    stats,
    suppressions,
)
from cloudmail.cli.program import Command, Version, new_app, run_app

app = new_app("Queue, find and manage mail. A setting that is left out comes from CLOUDMAIL_<NAME>.")
_COMMANDS: dict[str, Callable[..., None]] = {
    "send": send.send,
    "status": inspect.status,
    "list": inspect.list_mail,
    "show": inspect.show,
    "stats": stats.stats,
    "campaigns": campaigns.campaigns,
    "pause": manage.pause,
    "resume": manage.resume,
    "cancel": manage.cancel,
    "retry": manage.retry,
    "resend": manage.resend,
    "bounces": bounces.bounces,
    "console": serve.console,
    "serve": serve.serve,
    "erase": maintain.erase,
    "purge": maintain.purge,
    "setup": maintain.setup,
    "doctor": doctor.doctor,
    "preview": preview.preview,
}
for name, command in _COMMANDS.items():
    app.command(name, cls=Command, short_help=(command.__doc__ or "").partition("\n")[0])(command)
app.add_typer(
    suppressions.app,
    name="suppressions",
    no_args_is_help=False,
    short_help="Add, remove, list and import suppressed addresses.",
)


@app.callback()
def _options(version: Version = False) -> None:
    pass


def run() -> None:
    run_app(app, "cloudmail", sys.argv[1:] or ["--help"])
