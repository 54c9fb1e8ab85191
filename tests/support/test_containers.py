"""The way that servers start where Docker runs, with Docker's own client replaced."""

from unittest.mock import MagicMock

import pytest
from testcontainers.core.config import testcontainers_config

from tests.support import azurite, mailpit, postgres, programs
from tests.support.loopback import HOST


@pytest.fixture
def docker(monkeypatch):
    client = MagicMock()
    client.api.base_url = "http+docker://localhost"
    monkeypatch.setattr("docker.from_env", lambda **_: client)
    monkeypatch.setattr(testcontainers_config, "ryuk_disabled", True)
    monkeypatch.setattr(programs, "wait_until", lambda *_, **__: True)  # No server will answer.
    monkeypatch.setattr(mailpit.shutil, "which", lambda *_, **__: None)
    monkeypatch.setattr(mailpit, "TOOLS", programs.TOOLS / "absent")
    for module in (azurite, mailpit, postgres):
        monkeypatch.setattr(module, "docker_runs", lambda: True)
    return client


@pytest.mark.parametrize(
    ("server", "image", "ports"),
    [
        (azurite.Azurite, azurite.IMAGE, [10000, 10001, 10002]),
        (postgres.Postgres, postgres.IMAGE, [5432]),
        (mailpit.Mailpit, mailpit.IMAGE, [1025, 8025]),
    ],
)
def test_a_container_is_published_on_loopback_alone_and_removed(docker, server, image, ports):
    with server():
        [call] = docker.containers.create.call_args_list
        docker.containers.create.return_value.start.assert_called_once()
    assert call.args == (image,)
    assert {inside: address for inside, (address, _) in call.kwargs["ports"].items()} == {
        f"{port}/tcp": HOST for port in ports
    }
    docker.containers.create.return_value.remove.assert_called_once()
