"""Running a few lines in a small Django project whose backend is cloudmail's."""

import subprocess
import textwrap

from sqlalchemy import make_url

PRELUDE = """
import warnings
import django
from django.conf import settings
from django.core import mail
from django.db import connection, transaction
warnings.simplefilter("error", DeprecationWarning)
warnings.simplefilter("error", PendingDeprecationWarning)
given, ours = {given!r}, "cloudmail.django.EmailBackend"
if django.VERSION < (6, 1):
    given["EMAIL_BACKEND"] = ours
else:
    given["MAILERS"] = {{"default": {{"BACKEND": ours}}}}
    if "ANYMAIL_BACKEND" in given:
        given["MAILERS"]["anymail"] = {{"BACKEND": given.pop("ANYMAIL_BACKEND")}}
settings.configure(**given)
django.setup()
def send(subject):
    return mail.send_mail(subject, "text", "shop@example.com", ["pat@example.com"])
"""


def in_django(python, code, **settings):
    """Returns what it printed."""
    script = PRELUDE.format(given=settings) + textwrap.dedent(code)
    return subprocess.run([python, "-c", script], check=True, stdout=subprocess.PIPE, text=True).stdout


def databases(store_url):
    url = make_url(store_url)
    login = {"HOST": url.host, "PORT": url.port, "USER": url.username, "PASSWORD": url.password}
    engine = "postgresql" if url.host else "sqlite3"
    return {"default": {"ENGINE": f"django.db.backends.{engine}", "NAME": url.database, **(login if url.host else {})}}
