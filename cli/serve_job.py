"""The work behind `serve`: the service in one thread, HTTP in another, and the order in which they stop."""

import logging
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import uvicorn

from ..connectors.http.access import Access, token_from_environment
from ..connectors.http.app import create_app
from ..connectors.http.server import address_of, create_server, listen
from ..engine.live import logs
from ..engine.live.metrics import Metrics
from ..engine.live.ports import Service
from .config import Config
from .errors import ctrl_c_kills
from .serve_wiring import open_service

log = logging.getLogger(__name__)


def run_serve(config: Config) -> None:
    logs.configure(config.log_level)
    token, metrics = token_from_environment(), Metrics()
    with listen(config.host, config.port, has_token=token is not None) as listener, ExitStack() as parts:
        service = open_service(config, metrics, parts)
        app = create_app(service, metrics, Access(token, config.host))
        _run(service, create_server(app, config.drain_timeout.total_seconds()), listener)
    log.info("stopped")


def _run(service: Service, server: uvicorn.Server, listener: socket.socket) -> None:
    def stop_listening(*_: object) -> None:
        server.should_exit = True

    # uvicorn raises the signal again once it has stopped, which must not cut the drain short.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop_listening)
    log.info("listening", extra={"address": address_of(listener)})
    with ThreadPoolExecutor(1, "service") as thread:
        running = thread.submit(service.run)
        running.add_done_callback(stop_listening)
        try:
            server.run([listener])
        finally:
            service.stop()  # only now, since the requests in flight needed it
        with ctrl_c_kills():  # a second Ctrl-C does not wait, and loses no more than a crash does
            running.result()
