"""A URLconf with cloudmail's public app under /mail. Under ASGI, Django holds a whole download in memory."""

from django.contrib.auth.decorators import login_not_required
from django.db import transaction
from django.http import HttpResponse, StreamingHttpResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from werkzeug import Response

from cloudmail.web import public_app

app = public_app()


@transaction.non_atomic_requests
@csrf_exempt
@login_not_required
def cloudmail(request, rest):
    environ = {
        **request.META,
        "SCRIPT_NAME": request.path.removesuffix(f"/{rest}"),
        "PATH_INFO": f"/{rest}".encode().decode("latin-1"),
        "wsgi.input": request,
        "wsgi.url_scheme": request.scheme,
    }
    answer = Response.from_app(app, environ)
    kind = StreamingHttpResponse if "Content-Disposition" in answer.headers else HttpResponse
    return kind(answer.response, status=answer.status_code, headers=dict(answer.headers))


urlpatterns = [path("mail/<path:rest>", cloudmail)]
