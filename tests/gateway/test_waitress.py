"""What the gateway and the web apps both change in Waitress."""

import threading
import time

import httpx
import pytest
from waitress.channel import HTTPChannel

from cloudmail.web import public_app, server
from tests.support.loopback import HOST


@pytest.fixture(params=["gateway", "public app"])
def url(request, start, sqlite_url):
    if request.param == "gateway":
        return f"http://{HOST}:{start().http_port}"
    serving = server.Server(public_app(sqlite_url), HOST, 0, max_body=100)
    threading.Thread(target=serving.run, daemon=True).start()
    return serving.url


def test_the_loop_does_not_spin_while_a_thread_sends_its_answer(url, monkeypatch):
    send, handle_write, turns = HTTPChannel.send, HTTPChannel.handle_write, []

    def send_slowly(channel, data, **options):
        channel.server.pull_trigger()  # As another connection would wake the loop.
        time.sleep(0.2)
        return send(channel, data, **options)

    monkeypatch.setattr(HTTPChannel, "send", send_slowly)
    monkeypatch.setattr(HTTPChannel, "handle_write", lambda channel: turns.append(handle_write(channel)))
    assert httpx.get(f"{url}/nowhere").is_client_error
    assert len(turns) < 10
