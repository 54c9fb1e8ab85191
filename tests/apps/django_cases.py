"""Tests that run inside a Django project: `django_cases.py STORE_URL`. Its `default` database is the store's."""

import contextlib
import logging
import os
import sys
import threading
import unittest
import uuid
import warnings

import django
from asgiref.sync import async_to_sync
from django.conf import settings
from django.core import mail
from django.db import DatabaseError, connection, connections, transaction
from django.test import override_settings
from django.test.runner import DiscoverRunner
from sqlalchemy import make_url

from cloudmail import EmailAdmin

warnings.simplefilter("error", DeprecationWarning)
warnings.simplefilter("error", PendingDeprecationWarning)
BACKEND = "cloudmail.django.EmailBackend"
STORE = sys.argv[1]
URL = make_url(STORE)
ON_POSTGRES = URL.drivername == "postgresql"
ROLE = f"app_{uuid.uuid4().hex}"

if ON_POSTGRES:
    own = {"ENGINE": "django.db.backends.postgresql", "NAME": URL.database, "HOST": URL.host, "PORT": URL.port}
    own |= {"USER": URL.username, "PASSWORD": URL.password}
    read_only = {"options": "-c default_transaction_read_only=on"}
    further = {
        "replica": own | {"OPTIONS": read_only},
        "spelled_otherwise": own | {"HOST": "", "PORT": "", "OPTIONS": {"hostaddr": URL.host, "port": URL.port}},
        "with_own_schema": own | {"USER": ROLE},
    }
else:
    own = {"ENGINE": "django.db.backends.sqlite3", "NAME": URL.database}
    further = {"replica": own | {"NAME": "replica.db", "TEST": {"MIRROR": "default"}}}
settings.configure(
    DATABASES={
        "default": dict(own),
        "second": dict(own),
        "other": {"ENGINE": "django.db.backends.sqlite3", "NAME": "other.db"},
        **further,
    },
    SECRET_KEY="x",
    ADMINS=[("Ops", "ops@example.com")] if django.VERSION < (6, 0) else ["ops@example.com"],
    SERVER_EMAIL="site@example.com",
    **{"EMAIL_BACKEND": BACKEND} if django.VERSION < (6, 1) else {"MAILERS": {"default": {"BACKEND": BACKEND}}},
)
django.setup()
logger = logging.getLogger("django.shop")


def send(subject="Hello"):
    return mail.send_mail(subject, "text", "shop@example.com", ["pat@example.com"])


def execute(statement, alias="default"):
    with connections[alias].cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchall() if cursor.description else None


@contextlib.contextmanager
def rolled_back(alias="default"):
    with transaction.atomic(alias):
        yield
        transaction.set_rollback(True, alias)


def stored():
    for thread in set(threading.enumerate()) - {threading.current_thread()}:
        if not thread.daemon:
            thread.join(30)
    with contextlib.closing(EmailAdmin(STORE)) as admin:
        admin.setup()
        return sorted(record.subject for record in admin.records())


def commit_and_die(*aliases):
    """Send in a transaction on each, in a process that ends straight after the first commit."""
    connections.close_all()
    if not os.fork():
        try:
            with contextlib.ExitStack() as stack:
                for alias in aliases:
                    stack.enter_context(transaction.atomic(alias))
                transaction.on_commit(lambda: os._exit(0), aliases[-1])
                send()
        finally:
            os._exit(1)
    assert os.wait()[1] == 0


class Case(unittest.TestCase):
    def setUp(self):
        os.environ.update(CLOUDMAIL_STORE=STORE, CLOUDMAIL_QUEUE=uuid.uuid4().hex)


class AFirstMail(Case):
    def test_a_report_arrives_though_the_transaction_has_sent_the_stores_first_mail(self):
        with override_settings(CLOUDMAIL_DATABASE="default"), rolled_back():
            send()
            logger.error("It broke")
        assert stored() == ["[Django] ERROR: It broke"]


class StoreNamesDjangosDatabase(Case):
    def test_a_crash_after_the_commit_loses_nothing(self):
        commit_and_die("default")
        assert stored() == ["Hello"]

    def test_it_joins_whichever_alias_has_the_transaction(self):
        commit_and_die("second")
        assert stored() == ["Hello"]

    def test_it_does_not_wait_for_a_replica(self):
        commit_and_die("replica", "default")
        assert stored() == ["Hello"]

    def test_it_rolls_back_with_a_savepoint_and_with_the_transaction(self):
        with rolled_back():
            send("Rolled back")
        with transaction.atomic():
            send()
            with rolled_back():
                send("In a savepoint")
        assert stored() == ["Hello"]

    def test_it_still_waits_for_a_transaction_on_another_database(self):
        with rolled_back("other"), transaction.atomic():
            send("The outer one rolled back")
        with transaction.atomic(), rolled_back("other"):
            send("The inner one rolled back")
        with transaction.atomic("other"), transaction.atomic():
            send()
        assert stored() == ["Hello"]

    def test_a_transaction_that_cannot_take_the_mail_has_it_queued_after_the_commit(self):
        with transaction.atomic("replica"):
            send("From a replica")
        with transaction.atomic("other"):
            send("From another database")
        assert stored() == ["From a replica", "From another database"]

    def test_a_mail_in_a_broken_transaction_is_rolled_back_with_it(self):
        with transaction.atomic():
            transaction.set_rollback(True)
            assert send() == 1
        assert stored() == []


class OnPostgres(Case):
    def test_the_two_may_spell_the_server_differently(self):
        commit_and_die("spelled_otherwise")
        assert stored() == ["Hello"]

    def test_a_role_with_its_own_schema_writes_to_the_stores_outbox_if_it_may_and_makes_no_other(self):
        stored()
        schema = URL.query.get("schema", "public")
        execute(f"CREATE ROLE {ROLE} LOGIN PASSWORD '{URL.password}'; CREATE SCHEMA AUTHORIZATION {ROLE}")
        execute(f"ALTER ROLE {ROLE} SET search_path = {ROLE}")
        with transaction.atomic("with_own_schema"):
            send("Without the right")
        execute(f"GRANT USAGE ON SCHEMA {schema} TO {ROLE}; GRANT ALL ON ALL TABLES IN SCHEMA {schema} TO {ROLE}")
        commit_and_die("with_own_schema")
        assert stored() == ["Hello", "Without the right"]
        assert execute("SELECT schemaname FROM pg_tables WHERE tablename = 'cloudmail_outbox'") == [(schema,)]

    def test_mail_from_a_projects_tests_stays_in_the_test_database(self):
        runner = DiscoverRunner(verbosity=0, interactive=False)
        mail.outbox = []
        databases = runner.setup_databases(aliases={"default": False})
        try:
            send("Outside a transaction")
            with rolled_back():
                logger.error("In a test")
                send("In a test")
            schema = URL.query.get("schema", "public")
            assert execute(f"SELECT subject FROM {schema}.cloudmail_outbox") == [("Outside a transaction",)]
        finally:
            runner.teardown_databases(databases)
            del mail.outbox
        assert stored() == []


class OnSqlite(Case):
    def test_a_transaction_that_cannot_get_the_lock_has_its_mail_queued_after_the_commit(self):
        stored()
        with transaction.atomic():
            execute("SELECT * FROM cloudmail_outbox")
            execute("CREATE TABLE written_meanwhile (a TEXT)", "second")
            send()
        assert stored() == ["Hello"]


class Reports(Case):
    def test_an_error_that_is_logged_in_a_transaction_that_rolls_back(self):
        execute("CREATE TABLE IF NOT EXISTS orders (id INTEGER)")
        with rolled_back():
            execute("INSERT INTO orders VALUES (1)")
            send()
            logger.error("It broke")
        assert (stored(), execute("SELECT * FROM orders")) == (["[Django] ERROR: It broke"], [])

    def test_an_error_that_has_broken_the_transaction(self):
        with transaction.atomic():
            try:
                with transaction.atomic(savepoint=False):
                    execute("SELECT * FROM no_such_table")
            except DatabaseError:
                logger.exception("It broke")
        assert stored() == ["[Django] ERROR: It broke"]

    def test_an_error_in_a_transaction_that_commits_is_reported_once(self):
        with transaction.atomic():
            send()
            logger.error("It broke")
        assert stored() == ["Hello", "[Django] ERROR: It broke"]

    def test_an_error_on_the_event_loop(self):
        async def view():
            logger.error("It broke")

        async_to_sync(view)()
        assert stored() == ["[Django] ERROR: It broke"]

    def test_mail_admins_is_a_report_only_while_an_exception_is_handled(self):
        with rolled_back():
            mail.mail_admins("A new order", "text")
            try:
                raise KeyError
            except KeyError:
                mail.mail_admins("It broke", "text")
        assert stored() == ["[Django] It broke"]


class ReportsWithDatabase(Reports):
    def setUp(self):
        super().setUp()
        self.enterContext(override_settings(CLOUDMAIL_DATABASE="default"))
        if not URL.query:
            del os.environ["CLOUDMAIL_STORE"]

    def test_an_error_after_the_connection_was_lost(self):
        connection.ensure_connection()
        connection.connection.close()
        self.addCleanup(connection.close)
        logger.error("It broke")
        assert stored() == ["[Django] ERROR: It broke"]


class AReportThatCannotBeQueued(Case):
    def test_is_not_reported_without_end(self):
        os.environ["CLOUDMAIL_STORE"] = "sqlite:///no/folder.db"
        options = {"default": {"BACKEND": BACKEND, "OPTIONS": {"fail_silently": True}}}
        self.enterContext(override_settings(**{} if django.VERSION < (6, 1) else {"MAILERS": options}))
        with self.assertLogs("cloudmail", "ERROR") as logs:
            logging.getLogger("cloudmail").addHandler(django.utils.log.AdminEmailHandler())
            logger.error("It broke")
        assert len(logs.records) == 1


cases = [AFirstMail, StoreNamesDjangosDatabase, Reports, ReportsWithDatabase, AReportThatCannotBeQueued]
cases.append(OnPostgres if ON_POSTGRES else OnSqlite)
suite = unittest.TestSuite(map(unittest.defaultTestLoader.loadTestsFromTestCase, cases))
sys.exit(not unittest.TextTestRunner().run(suite).wasSuccessful())
