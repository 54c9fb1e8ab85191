from datetime import timedelta

from django.conf import settings
from django.contrib.auth.forms import PasswordResetForm
from django.core.mail import EmailMessage
from django.template.loader import render_to_string


class UrgentResetForm(PasswordResetForm):
    """Sends the reset ahead of other mail, and never once its link has expired."""

    def send_mail(self, subject_template, body_template, context, from_email, to_email, **_):
        subject = render_to_string(subject_template, context).strip()
        message = EmailMessage(subject, render_to_string(body_template, context), from_email, [to_email])
        message.cloudmail_options = {
            "priority": "high",
            "expires_at": timedelta(seconds=settings.PASSWORD_RESET_TIMEOUT),
            "tags": {"kind": "reset", "user": str(context["user"].pk)},
        }
        message.send()
