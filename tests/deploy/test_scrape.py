"""A real Prometheus scrapes a real `foretrace serve` that has taken the synthetic ward."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import httpx
import pytest
import yaml

from foretrace.connectors import ward

PATIENCE = 300  # seconds, for kernels that compile on a loaded machine


class Webhook(BaseHTTPRequestHandler):
    """Fails until the service has counted that, so that there is a series of sink failures."""

    mended = threading.Event()

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204 if self.mended.is_set() else 503)
        self.end_headers()

    def log_message(self, *_):
        pass


def until(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return result


@contextmanager
def server(command, log, announcement):
    """A client of a process that listens on a free port, and says which in its log."""
    environment = {key: value for key, value in os.environ.items() if not re.search("(?i)_proxy$|^FORETRACE_", key)}
    with log.open("w") as file, subprocess.Popen(command, stderr=file, env=environment) as process:

        def address():
            assert process.poll() is None, log.read_text()
            return re.search(announcement + r".*?(127\.0\.0\.1:[1-9]\d*)\D", log.read_text())

        try:
            url = f"http://{until(address, 'an address')[1]}"
            with httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False) as client:
                yield client
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()


def ward_events():
    batch = ward.synthetic_ward(400)
    rows = zip(batch.events.iter_rows(named=True), batch.attributes.iter_rows(named=True), strict=True)
    return [event | {"time": event["time"].isoformat(), "attributes": attributes} for event, attributes in rows]


def feed(service):
    """Returns how many events it took, once every figure is known."""
    events = ward_events()
    body = "".join(json.dumps(event) + "\n" for event in events) + "not an event\n"
    until(lambda: service.get("/readyz").is_success, "readiness")
    service.post("/v1/events", content=body, headers={"Content-Type": "application/x-ndjson"}).raise_for_status()
    service.get(f"/v1/cases/{events[0]['case']}")
    until(lambda: "foretrace_sink_failures_total{" in service.get("/metrics").text, "a sink's failure")
    Webhook.mended.set()

    def surprised():
        events.append(events[0] | {"case": f"later-{len(events)}", "time": events[-1]["time"]})
        return service.post("/v1/events", json=events[-1]).json()["surprise"] is not None

    until(surprised, "a stochastic model")
    return len(events)


@pytest.fixture(scope="module")
def running(prometheus_installed, deploy, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scrape")
    with ExitStack() as stack:
        webhook = stack.enter_context(HTTPServer(("127.0.0.1", 0), Webhook))
        threading.Thread(target=webhook.serve_forever, daemon=True).start()
        stack.callback(webhook.shutdown)

        serve = [
            *(sys.executable, "-c", "from foretrace.cli.main import main; main()", "serve", "--port=0"),
            *(f"--state={folder / 'state'}", f"--alerts-to=http://127.0.0.1:{webhook.server_port}/"),
            *(f"--outcome={ward.OUTCOME}", f"--ends={ward.DISCHARGE}", "--alert-threshold=0.2"),
            *("--checkpoint-every=1s", "--log-level=debug"),
        ]
        service = stack.enter_context(server(serve, folder / "service.log", '"listening"'))

        config = yaml.safe_load((deploy / "prometheus" / "prometheus.yml").read_text())
        config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        config["rule_files"] = [str(deploy / "prometheus" / name) for name in config["rule_files"]]
        (job,) = config["scrape_configs"]
        del job["dns_sd_configs"]
        job["static_configs"] = [{"targets": [service.base_url.netloc.decode()]}]
        (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
        command = [
            *("prometheus", f"--config.file={folder / 'prometheus.yml'}"),
            *(f"--storage.tsdb.path={folder / 'tsdb'}", "--web.listen-address=127.0.0.1:0"),
        ]
        prometheus = stack.enter_context(server(command, folder / "prometheus.log", "Listening on"))

        def query(expression):
            answer = prometheus.get("/api/v1/query", params={"query": expression})
            assert answer.is_success, f"{expression}: {answer.text}"
            return answer.json()["data"]["result"]

        events = feed(service)
        until(lambda: prometheus.get("/-/ready").is_success, "Prometheus")
        until(lambda: query("count_over_time(foretrace_conformance_surprise[5m]) > 1"), "two scrapes")
        yield SimpleNamespace(service=service, query=query, events=events, log=folder / "service.log")


@pytest.fixture(scope="module")
def rules(deploy):
    groups = yaml.safe_load((deploy / "prometheus" / "rules.yml").read_text())["groups"]
    return [rule["expr"] for group in groups for rule in group["rules"]]


@pytest.fixture(scope="module")
def panels(deploy):
    dashboard = json.loads((deploy / "grafana" / "dashboards" / "foretrace.json").read_text())
    expressions = [target["expr"] for panel in dashboard["panels"] for target in panel.get("targets", ())]
    return [each.replace("$job", "foretrace").replace("$__rate_interval", "5m") for each in expressions]


def test_promtool_accepts_the_metrics(running):
    text = running.service.get("/metrics").text
    done = subprocess.run(["promtool", "check", "metrics"], input=text, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_prometheus_has_the_figures(running):
    def figure(name):
        (series,) = running.query(f"foretrace_{name}")
        return float(series["value"][1])

    until(lambda: figure("events_total") == running.events, "all events")
    until(lambda: figure("checkpoints_total") and not figure("unsaved_records"), "a checkpoint")
    assert figure("dead_letters_total") == 1
    assert figure("latency_seconds_count") >= running.events
    assert 0.5 < figure("next_activity_accuracy") < 1
    assert figure("alerts_total") > 0


def test_each_metric_that_is_named_exists(running, rules, panels):
    selectors = {each for text in rules + panels for each in re.findall(r"foretrace_\w+(?:\{.*?\})?", text)}
    assert len(selectors) > 30
    assert [each for each in selectors if not running.query(each)] == []


def test_each_rule_evaluates_and_each_panel_has_data(running, rules, panels):
    for expression in rules:
        running.query(expression)
    assert [each for each in panels if not running.query(each)] == []


def test_the_log_is_json_and_neither_it_nor_the_metrics_name_a_case(running):
    log = running.log.read_text()
    assert all(json.loads(line).keys() >= {"time", "level", "logger", "message"} for line in log.split("\n")[:-1])
    assert "synthetic-" not in log + running.service.get("/metrics").text
