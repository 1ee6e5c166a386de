"""Real `foretrace serve` processes come, go and are killed while events and poison keep arriving."""

import json
import random
import re
import subprocess
import sys
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

KILLS = [(1, 2), (2, 4), (3, 9), (2, 4), (1, 1)]  # so many kills with so many workers
POISON = [None, b"", b"\xff\xfe", b'{"case": "c1"', b'{"case": "c1", "activity": "a", "time": "soon"}', b"[[[[]]]]"]


class Server:
    def __init__(self, config, log):
        self.log = log
        with log.open("wb") as file:
            command = [Path(sys.executable).with_name("foretrace"), "serve", "--config", config]
            self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=file)

    def has_logged(self, pattern):
        assert self.process.poll() is None, self.log.read_text()
        return re.search(pattern, self.log.read_text())

    def is_working(self):
        return self.has_logged("a partition is (new|restored)")

    def total(self, name):
        address = self.has_logged(r'"address":"(?:http://)?(127\.0\.0\.1:\d+)')[1]
        text = httpx.get(f"http://{address}/metrics", timeout=30, trust_env=False).text
        return sum(map(float, re.findall(rf"^foretrace_{name}_total\S* (\S+)$", text, re.MULTILINE)))

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.log.read_text()


@pytest.fixture
def serve(tmp_path):
    servers = []

    def start(options, **keys):
        keys |= {"kafka_client": options.kafka_client, "kafka_group": options.kafka_group}
        lines = [f"{json.dumps(key)} = {json.dumps(value)}" for key, value in keys.items()]
        lines += ["[kafka]", *(f"{key} = {json.dumps(value)}" for key, value in options.kafka.items())]
        config = tmp_path / f"{len(servers)}.toml"
        config.write_text("\n".join(lines))
        servers.append(Server(config, config.with_suffix(".log")))
        return servers[-1]

    yield start
    for server in servers:
        server.kill()


def feed(topic, enough):
    """Events have no ids, so that nothing but the checkpoints keeps them from being applied twice."""
    chance, steps = random.Random(1), Counter()
    while not enough.wait(0.05):
        records = [(f"c{chance.randrange(200)}", chance.choice(POISON))]
        for case in chance.sample(range(200), 8):
            records.append(topic.event(case, steps[case]))
            steps[case] += 1
        topic.send(records)


def test_no_event_is_lost_or_counted_twice(broker, serve, until, tmp_path):
    events, predictions, letters = broker.topic(6), broker.topic(8), broker.topic(1)
    keys = {"from": events.url, "to": [predictions.url], "dead_letters_to": [letters.url], "port": 0}
    keys |= {"state": str(tmp_path / "state"), "checkpoint_every": "0.7s", "discovery": False}
    chance, enough, servers = random.Random(2), threading.Event(), []

    def start():
        return serve(events.options(chance.choice(["kafka-python", "confluent-kafka"])), **keys)

    with ThreadPoolExecutor(1) as thread:
        feeding = thread.submit(feed, events, enough)
        try:
            for workers, kills in KILLS:
                servers += [start() for _ in range(workers - len(servers))]
                while len(servers) > workers:
                    until(servers[0].is_working, 120)
                    servers.pop(0).stop()
                for _ in range(kills):
                    # The oldest, so that most kills hit a worker that is restoring, predicting or saving.
                    if chance.random() < 0.8:
                        until(servers[0].is_working, 120)
                    time.sleep(chance.uniform(0, 1.5))
                    servers.pop(0).kill()
                    servers.append(start())
        finally:
            enough.set()
    feeding.result()

    expected, poisoned, positions = {}, set(), Counter()
    for partition, offset, key, value in events.sent:
        if value in POISON:
            poisoned.add(f"{events.name}-{partition}:{offset}")
        else:
            positions[key] += 1
            expected[f"{events.name}-{partition}:{offset}"] = {(key.decode(), positions[key])}
    [last] = servers
    until(lambda: last.is_working() and last.total("records") >= len(events.sent), 120)
    totals = [last.total(name) for name in ("records", "events", "dead_letters", "duplicates", "cases_opened")]
    assert totals == [len(events.sent), len(expected), len(poisoned), 0, len(positions)]
    last.stop()

    outputs = defaultdict(set)
    for prediction in (json.loads(value) for *_, value in predictions.read()):
        outputs[prediction["id"]].add((prediction["case"], prediction["position"]))
    assert outputs == expected
    assert {json.loads(value)["id"] for *_, value in letters.read()} == poisoned
    assert events.committed() == len(events.sent)
