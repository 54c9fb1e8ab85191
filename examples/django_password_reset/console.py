"""cloudmail's console as a view, for staff. It works under WSGI and ASGI."""

from django.conf import settings
from django.contrib.admin.views.decorators import staff_member_required
from django.db import transaction
from django.http import HttpResponse
from django.views.decorators.csrf import csrf_exempt
from werkzeug import Response

from cloudmail.web import console_app

app = console_app(settings.MAIL_STORE, authorize=lambda environ: environ["django.user"].is_staff)


@transaction.non_atomic_requests  # The console has a connection of its own, which must not wait for Django's.
@csrf_exempt  # It refuses other sites by itself.
@staff_member_required
def console(request, rest):
    environ = request.META | {
        "SCRIPT_NAME": request.path.removesuffix(f"/{rest}"),
        "PATH_INFO": f"/{rest}".encode().decode("latin-1"),
        "REMOTE_USER": request.user.get_username(),
        "django.user": request.user,
        "wsgi.input": request,
        "wsgi.url_scheme": request.scheme,
    }
    answer = Response.from_app(app, environ)
    return HttpResponse(answer.get_data(), status=answer.status_code, headers=dict(answer.headers))
