import re
import runpy

import pytest
from fastapi.testclient import TestClient

from cloudmail import EmailDispatcher
from tests.support.programs import ROOT


@pytest.mark.parametrize("store_kind", ["sqlite", "postgres"])
def test_a_sign_up_and_its_mail_are_committed_together(store_url, smtp, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", re.sub("^postgres(ql)?:", "postgresql+psycopg:", store_url))
    example = runpy.run_path(str(ROOT / "examples/fastapi_signup/app.py"))
    form = {"email": "pat@example.com", "name": "Pat", "language": "cs"}
    with TestClient(example["app"]) as web:
        assert web.post("/sign-up", json=form).status_code == 201
        assert web.post("/sign-up", json=form).status_code == 409
        assert web.post("/sign-up", json={**form, "name": "Pat\nBcc: x@example.com"}).status_code == 422
        EmailDispatcher(store_url, smtp.url).drain()

        [mail] = smtp.mails
        link = re.search(r"http://testserver/confirm/[\w-]+", mail.message.get_body(("plain",)).get_content())[0]
        assert web.get(link).json() == {"confirmed": True}
    example["engine"].dispose()
