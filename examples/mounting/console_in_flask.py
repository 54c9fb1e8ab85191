"""cloudmail's console under /console in Flask, for those whose session says that they are staff."""

import os

from flask import Flask, session
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from cloudmail.web import console_app

app = Flask(__name__)
app.secret_key = os.environ["SESSION_SECRET"]


def is_staff(environ):
    with app.request_context(environ):  # Your login sets these two.
        environ["REMOTE_USER"] = session.get("user", "")
        return session.get("is_staff") is True


app.wsgi_app = DispatcherMiddleware(app.wsgi_app, {"/console": console_app(authorize=is_staff)})
