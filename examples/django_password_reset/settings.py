"""Django's own password reset, with cloudmail as its mailer. The store comes from CLOUDMAIL_STORE."""

import django

if django.VERSION >= (6, 1):
    MAILERS = {"default": {"BACKEND": "cloudmail.django.EmailBackend", "OPTIONS": {"priority": "high"}}}
else:
    EMAIL_BACKEND = "cloudmail.django.EmailBackend"
DEFAULT_FROM_EMAIL = "Example <accounts@example.com>"

# The rest is the least that Django needs. The admin app lends its reset pages.
DEBUG = True
SECRET_KEY = "for this example only"
ROOT_URLCONF = "urls"
STATIC_URL = "static/"
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db", "ATOMIC_REQUESTS": True}}
INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
