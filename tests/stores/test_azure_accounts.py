"""The ways to name a storage account and sign in to it."""

import contextlib
import traceback
from types import SimpleNamespace
from urllib.parse import parse_qs, quote

import pytest
from azure.core.credentials import AccessToken
from azure.identity import ManagedIdentityCredential

from cloudmail import ConfigurationError, EmailClient, StoreError
from cloudmail.stores.azure import transport
from cloudmail.stores.azure.account import parse_account
from tests.stores.rig import attachment, large_mail, mail, noise, signed
from tests.support.azurite import ACCOUNT, DEFAULT_PORTS, KEY
from tests.support.loopback import HOST, free_port
from tests.support.proxy import TcpProxy


@pytest.fixture
def account_url(oauth_azurite):
    """An account URL names the queue service alone, so Azurite's other two must be on the ports beside it."""
    while True:
        with contextlib.ExitStack() as stack:
            port = free_port()
            for shift, name in enumerate(("blob", "queue", "table"), -1):
                proxy = TcpProxy(oauth_azurite.endpoints[name])
                proxy.port = port + shift
                try:
                    stack.enter_context(proxy)
                except OSError:
                    break
            else:
                yield f"https://{HOST}:{port}/{ACCOUNT}"
                return


@pytest.mark.parametrize(
    ("text", "suffix"),
    [
        (f"DefaultEndpointsProtocol=https;AccountName=shop;AccountKey={KEY};EndpointSuffix=core.windows.net", None),
        (f"accountname=shop; accountkey={KEY};", None),
        (f"AccountName=shop;AccountKey={KEY};EndpointSuffix=core.chinacloudapi.cn", "core.chinacloudapi.cn"),
        ("QueueEndpoint=https://shop.queue.core.windows.net/;SharedAccessSignature=sv=2024&sig=abc%3D", None),
        ("https://shop.queue.core.windows.net", None),
        ("https://shop.queue.core.windows.net/?sv=2024&sig=abc%3D", None),
        ("https://shop.blob.core.usgovcloudapi.net/", "core.usgovcloudapi.net"),
    ],
)
def test_one_setting_names_all_three_services(text, suffix):
    expected = {name: f"https://shop.{name}.{suffix or 'core.windows.net'}" for name in DEFAULT_PORTS}
    assert parse_account(text, None).endpoints == expected
    assert repr(EmailClient(text)) == f"EmailClient({expected['queue']!r}, queue='cloudmail')"


@pytest.mark.parametrize(
    "text",
    [
        "https://shop.z18.queue.storage.azure.net",
        "https://shop.z18.blob.storage.azure.net/?sv=2024&sig=abc%3D",
        f"AccountName=shop;AccountKey={KEY};QueueEndpoint=https://shop.z18.queue.storage.azure.net/",
    ],
)
def test_an_account_in_a_dns_zone_is_asked_at_its_own_addresses(text, monkeypatch):
    asked = []

    def refuse(_, method, url, **options):
        asked.append(url.partition("?")[0])
        raise ConfigurationError("no further")

    monkeypatch.setattr(transport._PlainSession, "request", refuse)
    token = SimpleNamespace(get_token=lambda *_, **__: AccessToken("token", 2**40))
    client = EmailClient(text, credential=token if text.endswith(".net") else None)
    for call in (lambda: client.send(mail()), lambda: client.send(large_mail()), lambda: client.status("0" * 32)):
        with pytest.raises(ConfigurationError, match="no further"):
            call()
    assert [url.partition("/cloudmail")[0] for url in asked] == [
        f"https://shop.z18.{name}.storage.azure.net" for name in ("queue", "blob", "table")
    ]


def test_development_storage_is_azurite_on_its_usual_ports():
    account = parse_account("UseDevelopmentStorage=true", None)
    assert account.endpoints == {name: f"http://{HOST}:{port}/{ACCOUNT}" for name, port in DEFAULT_PORTS.items()}
    assert account.credential.named_key == (ACCOUNT, KEY)


@pytest.mark.parametrize(
    ("text", "credential", "advice"),
    [
        (f"AccountKey={KEY}", None, "needs AccountName"),
        (f"AccountName=shop;AccountKey={KEY[:-3]}", None, "a whole AccountKey"),
        (f"AccountName=shop;AccountKey={KEY};BlobEndpoint=https://files.example.com", None, "needs QueueEndpoint"),
        (f"AccountName=shop;AccountKey={KEY};QueueEndpoint=shop", None, "not a valid http or https URL"),
        (f"AccountName=shop;AccountKey={KEY}", object(), "leave out either"),
        ("https://shop.queue.core.windows.net/cloudmail", None, "with no queue name"),
        ("http://shop.queue.core.windows.net", None, "an identity needs https"),
        ("https://shop.queue.core.windows.net", KEY, "must come from azure.identity"),
        (KEY, None, "AccountName|must be sqlite"),
    ],
)
def test_a_bad_setting_is_refused_with_the_fix_and_without_the_key(text, credential, advice):
    with pytest.raises(ConfigurationError, match=advice) as caught:
        EmailClient(text, credential=credential)
    assert KEY[:20] not in str(caught.value)


def test_a_signature_serves_a_sender_and_a_worker(direct, azurite, make_rig, smtp, leftovers):
    direct.client.setup()
    sender, worker = make_rig(signed(azurite, "wa", "bq")), make_rig(signed(azurite, "rwdlaup"))
    ids = [sender.send(), sender.send(large_mail())]
    assert worker.drain(smtp.url).sent == 2
    assert ([worker.state(mail_id) for mail_id in ids], leftovers()) == (["sent", "sent"], (0, []))


def test_no_error_shows_a_signature(azure_proxy, make_rig):
    rig = make_rig(signed(azure_proxy.account, "r")).tune(azure_retry_for=0)
    [secret] = parse_qs(rig.url.partition("SharedAccessSignature=")[2])["sig"]
    for break_it in (lambda: None, azure_proxy.stop):
        break_it()
        with pytest.raises(StoreError) as caught:
            rig.send()
        shown = "".join(traceback.format_exception(caught.value))
        assert not any(form in shown for form in (secret, quote(secret), quote(secret, safe="")))


@pytest.mark.parametrize("is_given", [True, False], ids=["given", "found by DefaultAzureCredential"])
def test_a_managed_identity_serves_an_account_url(account_url, managed_identity, make_rig, smtp, is_given):
    options = {"credential": ManagedIdentityCredential()} if is_given else {}
    rig = make_rig(account_url, **options)
    mail_id = rig.send(large_mail())
    assert rig.drain(smtp.url, **options).sent == 1
    assert (rig.state(mail_id), attachment(smtp.mails[0])) == ("sent", noise(100_000))
    assert managed_identity.requests


def test_a_machine_with_no_identity_is_told_so(account_url, make_rig):
    with pytest.raises(StoreError, match="no Azure identity gave a token"):
        make_rig(account_url).send()


def test_a_wrong_variable_of_the_identity_is_a_configuration_error(account_url, make_rig, monkeypatch):
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "NoSuchCredential")
    with pytest.raises(ConfigurationError, match="AZURE_TOKEN_CREDENTIALS"):
        make_rig(account_url).send()


def test_a_missing_certificate_bundle_is_named(account_url, make_rig, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "missing.pem")
    with pytest.raises(StoreError, match=r"missing\.pem"):
        make_rig(f"{account_url}?sv=2024&sig=abc").tune(azure_retry_for=0).send()
