"""cloudmail's public app under /mail in FastAPI."""

from a2wsgi import WSGIMiddleware
from fastapi import FastAPI

from cloudmail.web import public_app

app = FastAPI()
app.mount("/mail", WSGIMiddleware(public_app()))
