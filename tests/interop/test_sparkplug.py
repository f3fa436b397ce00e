"""Sparkplug B in both directions, with pysparkplug as the other side."""

import csv
import json
import queue
import subprocess
import time
from datetime import datetime

import paho.mqtt.client as mqtt
import pysparkplug as psp
import pytest

PATIENCE = 60


class Peer:
    """A client of the test's broker, with a queue for each filter that it watches."""

    def __init__(self, broker):
        self.url = broker.url
        self.client = mqtt.Client()
        self.subscribed = queue.Queue()
        self.client.on_subscribe = lambda *_: self.subscribed.put(True)
        self.client.connect("127.0.0.1", broker.port)
        self.client.loop_start()
        deadline = time.monotonic() + PATIENCE
        while not self.client.is_connected():
            assert time.monotonic() < deadline, "Mosquitto does not answer"
            time.sleep(0.02)

    def watch(self, topic):
        messages = queue.Queue()
        self.client.message_callback_add(topic, lambda _client, _data, message: messages.put(message))
        self.client.subscribe(topic, qos=1)
        self.subscribed.get(timeout=PATIENCE)
        return iter(lambda: messages.get(timeout=PATIENCE), None)

    def publish(self, topic, payload):
        self.client.publish(f"spBv1.0/{topic}", payload.encode(), qos=1).wait_for_publish(PATIENCE)


@pytest.fixture
def peer(broker):
    peer = Peer(broker)
    yield peer
    peer.client.loop_stop()


@pytest.fixture(scope="module")
def model(levee, plant, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "plant.onnx"
    levee("train", plant / "history.csv", "-o", path)
    return path


@pytest.fixture
def start_agent(bin_dir, model, peer, tmp_path):
    agents = []

    def start(*args):
        status = peer.watch("levee/gate/status")
        settings = ["--id", "gate", "--state-dir", tmp_path / "state", "--broker", peer.url, "--model", model]
        agents.append(subprocess.Popen([bin_dir / "levee-agent", "run", *settings, *args]))
        assert next(status).payload == b"online"
        return agents[-1]

    yield start
    for agent in agents:
        agent.kill()
        agent.wait()


def read_rows(path):
    """Each row's time in milliseconds, and its signals."""
    with path.open() as file:
        return [
            (
                round(datetime.fromisoformat(row["time"]).timestamp() * 1000),
                {name: float(cell) for name, cell in row.items() if name not in ("time", "label")},
            )
            for row in csv.DictReader(file)
        ]


def alarm_changes(scores):
    rows = list(csv.DictReader(scores.splitlines()))
    before = ["0", *(row["alarm"] for row in rows)]
    return [
        (row["time"], "raised" if row["alarm"] == "1" else "cleared")
        for row, was in zip(rows, before, strict=False)
        if row["alarm"] != was
    ]


def changes_of_activity(events):
    """As the `alarm` column of scores shows them, where a standing alarm counts as cleared."""
    active = set()
    for event in events:
        was_active = bool(active)
        active.discard(event["id"])
        if event["state"] != "cleared" and not event["standing"]:
            active.add(event["id"])
        if bool(active) != was_active:
            yield event["time"], "raised" if active else "cleared"


class Plc:
    """An edge node with one device, which reports by exception and by alias."""

    def __init__(self, peer, life, names):
        self.peer, self.seq, self.values = peer, -1, {}
        self.life = psp.Metric(timestamp=None, name="bdSeq", datatype=psp.DataType.INT64, value=life)
        self.aliases = {name: alias for alias, name in enumerate(names)}

    def publish(self, topic, kind, millis, metrics):
        self.seq = (self.seq + 1) % 256
        self.peer.publish(topic, kind(timestamp=millis, seq=self.seq, metrics=tuple(metrics)))

    def metric(self, name, millis, is_named):
        return psp.Metric(
            timestamp=millis,
            name=name if is_named else None,
            alias=self.aliases[name],
            datatype=psp.DataType.FLOAT,
            value=self.values[name],
        )

    def birth(self, millis, values):
        self.seq, self.values = -1, values
        self.publish("works/NBIRTH/plc", psp.NBirth, millis, [self.life])
        self.publish("works/DBIRTH/plc/io", psp.DBirth, millis, (self.metric(name, millis, True) for name in values))

    def data(self, millis, values):
        changed = [name for name in values if values[name] != self.values.get(name)]
        self.values = values
        self.publish("works/DDATA/plc/io", psp.DData, millis, (self.metric(name, millis, False) for name in changed))

    def die(self):
        self.peer.publish("works/NDEATH/plc", psp.NDeath(timestamp=None, bd_seq_metric=self.life))


def test_a_late_joiner_asks_for_a_birth_and_follows_aliases_that_change(levee, plant, model, peer, start_agent):
    expected = alarm_changes(levee("score", model, plant / "attacks.csv"))
    assert len(expected) >= 4
    rows = read_rows(plant / "attacks.csv")
    names, half = list(rows[0][1]), len(rows) // 2
    first, second = Plc(peer, 0, names), Plc(peer, 1, reversed(names))
    commands, alarms = peer.watch("spBv1.0/works/NCMD/plc"), peer.watch("levee/gate/+/alarm")
    states = peer.watch("levee/gate/+/state")

    first.birth(*rows[0])
    start_agent("--format", "sparkplug", "--topic", "spBv1.0/works/#", "--rebirth")
    first.data(*rows[1])
    (request,) = psp.NCmd.decode(next(commands).payload).metrics
    assert (request.name, request.value) == ("Node Control/Rebirth", True)

    first.birth(*rows[0])
    for row in rows[1:half]:
        first.data(*row)
    second.birth(*rows[half])
    first.die()
    for row in rows[half + 1 :]:
        second.data(*row)

    events = (json.loads(message.payload) for message in alarms)
    changes = changes_of_activity(events)
    assert [next(changes) for _ in expected] == expected
    assert any(json.loads(message.payload)["state"] == "normal" for message in states)


def test_pysparkplug_reads_a_replay(levee, plant, peer):
    messages = peer.watch("spBv1.0/works/#")
    levee("replay", plant / "attacks.csv", "--broker", peer.url, "--format", "sparkplug", "--topic", "works/plc")
    rows = read_rows(plant / "attacks.csv")
    birth = psp.NBirth.decode(next(messages).payload)
    payloads = [birth, *(psp.NData.decode(next(messages).payload, birth=birth) for _ in rows[1:])]
    for number, (payload, (millis, values)) in enumerate(zip(payloads, rows, strict=True)):
        assert (payload.seq, payload.timestamp) == (number % 256, millis)
        assert {metric.name: metric.value for metric in payload.metrics if metric.name in values} == values
    assert psp.NDeath.decode(next(messages).payload).bd_seq_metric.value == birth.metrics[0].value


def test_pysparkplug_reads_alarms_from_the_agents_edge_node(levee, plant, model, peer, start_agent):
    expected = [state == "raised" for _, state in alarm_changes(levee("score", model, plant / "attacks.csv"))]
    messages = peer.watch("spBv1.0/scada/+/gate")
    agent = start_agent("--topic", "plant", "--sparkplug-group", "scada")
    birth = psp.NBirth.decode(next(messages).payload)
    declared = {metric.name: metric.value for metric in birth.metrics}
    assert (birth.seq, declared["plant/Blind"], declared["Node Control/Rebirth"]) == (0, True, False)

    levee("replay", plant / "attacks.csv", "--broker", peer.url, "--topic", "plant")
    changes, seq = [False], 0
    while changes[1:] != expected:
        data = psp.NData.decode(next(messages).payload, birth=birth)
        seq = (seq + 1) % 256
        values = {metric.name: metric.value for metric in data.metrics}
        assert data.seq == seq
        assert values.keys() <= declared.keys()
        if values["plant/Alarm"] != changes[-1]:
            changes.append(values["plant/Alarm"])
            assert bool(values["plant/Suspects"]) == values["plant/Alarm"]

    rebirth = psp.Metric(timestamp=0, name="Node Control/Rebirth", datatype=psp.DataType.BOOLEAN, value=True)
    peer.publish("scada/NCMD/gate", psp.NCmd(timestamp=0, metrics=(rebirth,)))
    assert psp.NBirth.decode(next(message for message in messages if "NBIRTH" in message.topic).payload).seq == 0
    agent.kill()
    death = psp.NDeath.decode(next(message for message in messages if "NDEATH" in message.topic).payload)
    assert death.bd_seq_metric.value == declared["bdSeq"]
