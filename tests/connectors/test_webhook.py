import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from foretrace.connectors.webhook import WebhookSink
from foretrace.engine import InputError
from foretrace.engine.live.outlets import Outlets
from foretrace.engine.live.ports import Messages, Outputs


def test_messages_are_retried_in_order_and_none_that_was_taken_is_sent_again(monkeypatch, caplog):
    statuses, seen, failures = iter([200, 500, 307, 204, 200]), [], []

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            seen.append((self.path, self.headers["Idempotency-Key"], self.headers["Authorization"], body))
            self.send_response(next(statuses))
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    monkeypatch.setenv("FORETRACE_WEBHOOK_TOKEN", "secret")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        outlets = Outlets(alerts=[WebhookSink(f"http://127.0.0.1:{server.server_port}/hook")], failed=failures.append)
        nothing = Messages([], [])
        outlets.put(Outputs(nothing, Messages([None] * 3, [b'{"id":"%d"}' % n for n in range(3)]), nothing))
        assert outlets.flushed(outlets.mark(), 60)
        outlets.close()
        server.shutdown()
    assert seen == [("/hook", str(n), "Bearer secret", b'{"id":"%d"}' % n) for n in (0, 1, 1, 1, 2)]
    assert failures == ["webhook"] * 2
    assert [record.cause for record in caplog.records if record.levelname == "WARNING"] == [
        "the webhook answered 500",
        "the webhook answered 307",
    ]


@pytest.mark.parametrize("url", ["http://", "ftp://127.0.0.1/x", "http://127.0.0.1:port"])
def test_a_bad_address_is_refused(url):
    with pytest.raises(InputError, match="webhook's address"):
        WebhookSink(url)
