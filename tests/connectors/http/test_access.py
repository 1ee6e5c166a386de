import socket
from unittest.mock import Mock

import pytest

from foretrace.connectors.http.access import token_from_environment
from foretrace.connectors.http.server import listen
from foretrace.engine import InputError

TOKEN = "0123456789abcdef"


def statuses(client, headers):
    """Of posting an event, and of reading a case."""
    posted = client.post(
        "/v1/events", json={"case": 1, "activity": "a", "time": "2026-03-01T10:00:00"}, headers=headers
    )
    return {posted.status_code, client.get("/v1/cases/1", headers=headers).status_code}


def test_on_loopback_other_origins_are_refused(client, service):
    for headers in (
        {"Origin": "https://other.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "other.example", "Origin": "http://other.example", "Sec-Fetch-Site": "same-origin"},
        {"Host": "127.0.0.1.other.example"},
        {"Host": "[::1"},
    ):
        assert statuses(client, headers) == {403}, headers
    assert service.deliveries == []
    for headers in (
        {},
        {"Host": "[::1]:8000"},
        {"Sec-Fetch-Site": "none"},
        {"Host": "LOCALHOST:9", "Origin": "http://localhost:9", "Sec-Fetch-Site": "same-origin"},
    ):
        assert statuses(client, headers) == {200}, headers


def test_a_token_guards_events_and_cases_but_not_probes(serve, service):
    client = serve(TOKEN)
    for wrong in (b"", b"Bearer", b"Bearer \xe9", f"Bearer {TOKEN}0", f"Bearer {TOKEN[:-1]}", f"Basic {TOKEN}"):
        assert statuses(client, {"Authorization": wrong}) == {401}
    assert service.deliveries == []
    assert statuses(client, {"Authorization": f"bearer {TOKEN}", "Host": "foretrace.example"}) == {200}
    assert {client.get(path).status_code for path in ("/", "/healthz", "/readyz", "/metrics")} == {200}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "0", "192.0.2.1"])
def test_beyond_loopback_nothing_is_bound_without_a_token(monkeypatch, host):
    monkeypatch.setattr(socket, "create_server", bind := Mock())
    with pytest.raises(InputError, match="set FORETRACE_TOKEN"):
        listen(host, 0, has_token=False)
    assert not bind.called
    assert listen(host, 0, has_token=True) is bind.return_value


def test_the_token_comes_from_the_environment(monkeypatch):
    for value, token in (("", None), (f"{TOKEN}\n", TOKEN)):
        monkeypatch.setenv("FORETRACE_TOKEN", value)
        assert token_from_environment() == token
    for value in (TOKEN[:-1], f"{TOKEN}é"):
        monkeypatch.setenv("FORETRACE_TOKEN", value)
        with pytest.raises(InputError, match="at least 16") as refusal:
            token_from_environment()
        assert value not in str(refusal.value)
