from console import console
from django.contrib import admin
from django.contrib.auth.views import PasswordResetView
from django.urls import include, path, re_path
from forms import UrgentResetForm

urlpatterns = [
    path("accounts/password_reset/", PasswordResetView.as_view(form_class=UrgentResetForm)),
    path("accounts/", include("django.contrib.auth.urls")),
    path("admin/", admin.site.urls),
    re_path(r"^console/(?P<rest>.*)$", console),
]
