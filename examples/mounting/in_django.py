"""A URLconf with cloudmail's public app under /mail. It works under WSGI and ASGI."""

from django.contrib.auth.decorators import login_not_required
from django.http import HttpResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from werkzeug import Response

from cloudmail.web import public_app

app = public_app()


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
    return HttpResponse(answer.get_data(), status=answer.status_code, headers=dict(answer.headers))


urlpatterns = [path("mail/<path:rest>", cloudmail)]
