import os
from dataclasses import replace

import pytest

from cloudmail.errors import RelayUnavailableError
from cloudmail.providers.folder import FolderRelay
from tests.providers.outgoing import outgoing


def test_a_mail_is_one_file_however_often_it_is_relayed(tmp_path):
    folder, mail = tmp_path / "new/folder", outgoing()
    FolderRelay(folder).relay(mail)
    FolderRelay(folder).relay(mail)
    assert {path.name: path.read_bytes() for path in folder.iterdir()} == {f"{mail.id}.eml": mail.as_bytes()}


def test_an_id_cannot_lead_out_of_the_folder(tmp_path):
    FolderRelay(tmp_path / "mail").relay(replace(outgoing(), id="../outside"))
    assert [path.parent.name for path in tmp_path.rglob("*.eml")] == ["mail"]


def test_a_full_disk_leaves_no_half_written_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(RelayUnavailableError, match="No space left"):
        FolderRelay(tmp_path).relay(outgoing())
    assert not list(tmp_path.iterdir())


def test_a_folder_that_cannot_be_made_fails_no_mail(tmp_path):
    (tmp_path / "taken").touch()
    relay = FolderRelay(tmp_path / "taken")
    with pytest.raises(RelayUnavailableError, match="taken cannot be written"):
        relay.relay(outgoing())
    with pytest.raises(RelayUnavailableError):
        relay._check()


def test_the_check_leaves_nothing_behind(tmp_path):
    assert FolderRelay(tmp_path)._check() == "the folder can be written"
    assert not list(tmp_path.iterdir())
