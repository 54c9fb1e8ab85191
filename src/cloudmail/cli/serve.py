"""`cloudmail serve`."""

import logging
from importlib.util import find_spec
from typing import Annotated

from typer import Option

from cloudmail.cli.logs import LogFormat, log_format_of, set_up_logging
from cloudmail.cli.program import Queue, Store, Templates, open_named_store
from cloudmail.errors import ConfigurationError

logger = logging.getLogger("cloudmail")


def serve(
    host: Annotated[str, Option(metavar="HOST", help="0.0.0.0 for every interface.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="PORT")] = 8081,
    templates: Templates = None,
    log_format: LogFormat = None,
    store: Store = None,
    queue: Queue = None,
) -> None:
    """Take Resend's webhooks and unsubscribe links, for every queue. Put it behind a proxy that does TLS.

    It reads CLOUDMAIL_RESEND_WEBHOOK_SECRET and CLOUDMAIL_SECRET.
    """
    if not (find_spec("werkzeug") and find_spec("waitress")):
        raise ConfigurationError("serve needs the web extra: pip install 'PATH/TO/cloudmail[web]'")
    from cloudmail.web.public import MAX_BODY, public_app
    from cloudmail.web.server import Server

    set_up_logging(log_format_of(log_format))
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # It warns of every request that waits for a thread.
    server = Server(public_app(store, queue=queue, templates=templates), host, port, max_body=MAX_BODY)
    logger.info("serving %s for %s", server.url, open_named_store(store, queue).name)
    server.run()
