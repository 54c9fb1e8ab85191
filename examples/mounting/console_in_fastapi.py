"""cloudmail's console under /console in FastAPI, for those whose session says that they are staff."""

import os

from a2wsgi import WSGIMiddleware
from fastapi import FastAPI
from starlette.middleware.sessions import SessionMiddleware

from cloudmail.web import console_app

app = FastAPI()
app.add_middleware(SessionMiddleware, secret_key=os.environ["SESSION_SECRET"])


def is_staff(environ):
    session = environ["asgi.scope"]["session"]  # Your login sets these two.
    environ["REMOTE_USER"] = session.get("user", "")
    return session.get("is_staff") is True


app.mount("/console", WSGIMiddleware(console_app(authorize=is_staff)))
