"""What both programs share: options, exit codes, and errors as one line."""

import io
import logging
import os
import sys
from importlib import metadata
from typing import Annotated, NoReturn

import typer

from cloudmail.cli.logs import set_up_logging
from cloudmail.client import EmailClient
from cloudmail.errors import CloudMailError, ConfigurationError, InvalidMessageError
from cloudmail.scrub import printable, scrub

FAILED, BAD_USAGE, INTERRUPTED = 1, 2, 130

Store = Annotated[
    str | None,
    typer.Option(
        metavar="URL",
        help="sqlite:///FILE, postgresql://…, an Azure connection string or account URL. [default: ./cloudmail.db]",
    ),
]
Queue = Annotated[str | None, typer.Option(metavar="NAME", help="The queue's name. [default: cloudmail]")]
Relays = Annotated[
    list[str] | None,
    typer.Option(
        metavar="URL", help="smtp://…, smtps://…, resend://, file:DIR or python:MODULE:FACTORY. Repeat for failover."
    ),
]
Templates = Annotated[str | None, typer.Option(metavar="DIR", help="Your templates, searched before the stock ones.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"cloudmail {metadata.version('cloudmail')}")
        raise typer.Exit


Version = Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")]

logger = logging.getLogger("cloudmail")


def new_app(description: str | None = None) -> typer.Typer:
    return typer.Typer(
        help=description,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,  # They would print local variables, and so secrets.
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )


def run_app(app: typer.Typer, name: str, arguments: list[str]) -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    set_up_logging("plain")
    try:
        code = app(arguments, prog_name=name, standalone_mode=False)
        sys.stdout.flush()
    except (typer.Abort, KeyboardInterrupt):
        code = INTERRUPTED
    except typer.TyperException as error:
        logger.error("%s (see --help)", scrub(error.format_message()).rstrip("."))
        code = BAD_USAGE
    except CloudMailError as error:
        logger.error("%s", error)
        code = BAD_USAGE if isinstance(error, ConfigurationError | InvalidMessageError) else FAILED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more as it exits.
        code = FAILED
    sys.exit(code or 0)


def existing_store(store: str | None, queue: str | None) -> EmailClient:
    """Open the store for a command that is about mail already in it."""
    client = EmailClient(store, queue=queue)
    client._store.require_existing()
    return client


def remark(text: str) -> None:
    """A line for the person, kept apart from the output that a script reads."""
    print(printable(text), file=sys.stderr)
