"""cloudmail's public app under /mail in Flask."""

from flask import Flask
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from cloudmail.web import public_app

app = Flask(__name__)
app.wsgi_app = DispatcherMiddleware(app.wsgi_app, {"/mail": public_app()})
