"""The Node-RED flows of docs/plc.md, between a test server that plays the built-in plant and the agent."""

import csv
import hashlib
import json
import os
import re
import signal
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import paho.mqtt.client as mqtt
import plc_servers
import pytest
from loopback import reserve_port

FLOWS = Path(__file__).resolve().parents[2] / "flows"
PATIENCE = 90
PERIOD_MS = 200
SAMPLES = "plant/plc"
STATES = "levee/gate/plant/state"
ALARMS = "levee/gate/plant/alarm"
both_protocols = pytest.mark.parametrize("protocol", ["modbus", "opcua"])


def wait_for(what, find):
    deadline = time.monotonic() + PATIENCE
    while not (found := find()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


def stamp_ms(message):
    return round(datetime.fromisoformat(message["time"]).timestamp() * 1000)


def readings(sample):
    return {name: value for name, value in sample.items() if name != "time"}


@pytest.fixture(scope="session")
def node_red():
    """The command that runs a flow. Its packages are installed once for each version of package.json."""
    manifest = (FLOWS / "package.json").read_bytes()
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = cache / "levee-ci" / f"flows-{hashlib.sha256(manifest).hexdigest()[:12]}"
    if not (folder / "installed").exists():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "package.json").write_bytes(manifest)
        install = ["npm", "install", "--engine-strict", "--ignore-scripts", "--no-audit", "--no-fund"]
        subprocess.run(install, cwd=folder, check=True)
        (folder / "installed").touch()
    return ["node", folder / "node_modules/node-red/red.js", "--settings", FLOWS / "settings.js"]


@pytest.fixture(scope="module")
def model(levee, plant, tmp_path_factory):
    """A model of the plant's history, as if it had been recorded at the flows' period."""
    folder = tmp_path_factory.mktemp("model")
    header, *lines = (plant / "history.csv").read_text().splitlines()
    times = (datetime(2025, 1, 1, tzinfo=UTC) + timedelta(milliseconds=PERIOD_MS * i) for i in range(len(lines)))
    rows = (
        f"{at.isoformat('T', 'milliseconds')},{line.partition(',')[2]}" for at, line in zip(times, lines, strict=True)
    )
    (folder / "history.csv").write_text("\n".join([header, *rows, ""]))
    levee("train", folder / "history.csv", "-o", folder / "plant.onnx")
    return folder / "plant.onnx"


class Site:
    """The processes around a broker, with their logs and every message that was published."""

    def __init__(self, folder, broker, plant, bin_dir, node_red):
        self.folder, self.agent, self.node_red = folder, bin_dir / "levee-agent", node_red
        self.data = plant / "attacks.csv"
        self.rows = plc_servers.read_rows(self.data)
        self.tags = folder / "plc.tags"
        self.url, self.broker_port, self.plc_port = broker.url, broker.port, reserve_port()
        self.processes, self.messages = {}, []
        self.client = mqtt.Client()

    def spawn(self, name, command, env=None):
        with (self.folder / f"{name}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(command, stdout=log, stderr=log, env=env)
        return self.processes[name]

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def wait_for_log(self, name, text):
        def logged():
            exited = self.processes[name].poll() is not None
            found = text in self.log(name)
            assert found or not exited, f"{name} has exited"
            return found

        wait_for(f"{name} to log {text!r}", logged)

    def seen(self, topic):
        return [json.loads(message.payload) for message in self.messages if message.topic == topic]

    def subscribe(self):
        subscribed = []
        self.client.on_subscribe = lambda *_: subscribed.append(True)
        self.client.on_message = lambda _client, _data, message: self.messages.append(message)
        self.client.connect("127.0.0.1", self.broker_port)
        self.client.subscribe("#", qos=1)
        self.client.loop_start()
        wait_for("the subscription", lambda: subscribed)

    def start_plc(self, protocol, *flags):
        settings = ["--port", str(self.plc_port), "--period-ms", str(PERIOD_MS), "--tags", self.tags]
        settings += ["--start-file", self.folder / "start", *flags]
        self.spawn("plc", [sys.executable, plc_servers.__file__, protocol, self.data, *settings])
        self.wait_for_log("plc", "listening")

    def start_flow(self, protocol, **variables):
        env = {
            "PATH": os.environ["PATH"],
            "HOME": self.folder,
            "PLC_PROTOCOL": protocol,
            "PLC_HOST": "127.0.0.1",
            "PLC_PORT": self.plc_port,
            "PLC_UNIT": plc_servers.UNIT,
            "PLC_SECURITY": "None",
            "PLC_PERIOD_MS": PERIOD_MS,
            "PLC_TAGS": self.tags,
            "MQTT_PORT": self.broker_port,
        }
        return self.spawn("flow", self.node_red, {key: str(value) for key, value in (env | variables).items()})

    def play(self, protocol, first_row=0):
        """Starts the PLC and the flow, and sets the plant going once samples arrive."""
        self.start_plc(protocol)
        self.start_flow(protocol)
        wait_for("a sample", lambda: self.seen(SAMPLES))
        self.start_ms = (plc_servers.now_ms() // PERIOD_MS - first_row) * PERIOD_MS
        (self.folder / "start.new").write_text(str(self.start_ms))
        (self.folder / "start.new").rename(self.folder / "start")
        moving = plc_servers.now_ms()
        wait_for("a sample of the moving plant", lambda: stamp_ms(self.seen(SAMPLES)[-1]) > moving)
        self.messages.clear()

    def start_agent(self, model):
        settings = ["--id", "gate", "--state-dir", self.folder / "state", "--broker", self.url, "--topic", "plant/#"]
        self.spawn("agent", [self.agent, "run", "--model", model, *settings])

    def row_of(self, message):
        return (stamp_ms(message) - self.start_ms) // PERIOD_MS

    def assert_true_to_the_plant(self, samples):
        """Each value is the one that the PLC held at the sample's time."""
        assert samples
        for sample in samples:
            assert stamp_ms(sample) % PERIOD_MS == 0
            row = self.rows[self.row_of(sample)]
            assert readings(sample).keys() == row.keys()
            assert all(sample[name] in (value, None) for name, value in row.items()), (sample, row)

    def close(self):
        self.client.loop_stop()
        for name, process in self.processes.items():
            process.kill()
            process.wait()
            print(f"--- {name}\n{self.log(name)}")


@pytest.fixture
def site(tmp_path, broker, plant, bin_dir, node_red):
    site = Site(tmp_path, broker, plant, bin_dir, node_red)
    try:
        site.subscribe()
        yield site
    finally:
        site.close()


@both_protocols
def test_a_flow_holds_no_node_or_request_that_writes(protocol):
    readers = {"modbus": {"modbus-client", "modbus-flex-getter"}, "opcua": {"OpcUa-Endpoint", "OpcUa-Client"}}
    text = (FLOWS / f"{protocol}.json").read_text()
    assert {node["type"] for node in json.loads(text)} == {"tab", "function", "mqtt out", "mqtt-broker"} | readers[
        protocol
    ]
    text += "".join(path.read_text() for path in (FLOWS / "lib").iterdir())
    assert "write" not in text.lower()
    assert set(re.findall(r"\bfc\"?: (\d+)", text)) == {"1", "2", "3", "4"}
    assert set(re.findall(r"\baction\"?: \"(\w+)", text)) <= {"readmultiple", "reconnect"}


@both_protocols
def test_a_flow_carries_the_plant_to_an_alarm_that_names_the_spoofed_level(model, site, protocol):
    with site.data.open() as file:
        labels = "".join(row["label"] for row in csv.DictReader(file))
    attack = range(*re.search("1+", labels).span())
    site.play(protocol, first_row=attack.start - 100)
    site.start_agent(model)

    alarm = wait_for("an alarm", lambda: site.seen(ALARMS))[0]
    assert alarm["state"] == "raised"
    assert site.row_of(alarm) in attack
    assert "L_T2" in [suspect["signal"] for suspect in alarm["suspects"]]
    assert "normal" in [state["state"] for state in site.seen(STATES)]
    site.assert_true_to_the_plant(site.seen(SAMPLES))
    assert all(None not in sample.values() for sample in site.seen(SAMPLES))
    if protocol == "modbus":
        assert set(re.findall(r"request (\d+)", site.log("plc"))) == {"1", "2", "3", "4"}


@both_protocols
@pytest.mark.parametrize("fault", ["stops", "hangs"])
def test_the_agent_is_blind_while_the_plc_is_away(model, site, protocol, fault):
    def blind():
        return [state["blind"] for state in site.seen(STATES)][-1:]

    site.play(protocol, first_row=200)
    site.start_agent(model)
    wait_for("the agent to see", lambda: blind() == [False])

    plc = site.processes["plc"]
    plc.send_signal(signal.SIGKILL if fault == "stops" else signal.SIGSTOP)
    gone = plc_servers.now_ms()
    wait_for("the agent to go blind", lambda: blind() == [True])
    time.sleep(4)
    assert [sample for sample in site.seen(SAMPLES) if stamp_ms(sample) > gone + PERIOD_MS] == []

    if fault == "stops":
        plc.wait()
        site.start_plc(protocol)
    else:
        plc.send_signal(signal.SIGCONT)
    wait_for("the agent to see again", lambda: blind() == [False])
    site.assert_true_to_the_plant(site.seen(SAMPLES))


def test_record_writes_what_the_plc_held(site):
    site.play("modbus")
    history = site.folder / "history.csv"
    settings = ["--period", f"{PERIOD_MS}ms", "--listen", "2s", "--duration", "6s", "-o", history]
    subprocess.run([site.agent, "record", "--broker", site.url, "--topic", "plant/#", *settings], check=True)
    with history.open() as file:
        rows = [row for row in csv.DictReader(file) if all(cell not in ("", "NaN") for cell in row.values())]
    site.assert_true_to_the_plant([row | {name: float(row[name]) for name in readings(row)} for row in rows])


def test_a_register_that_the_plc_refuses_is_null(site):
    site.start_plc("modbus")
    site.tags.write_text(site.tags.read_text() + "\n# Not in the PLC.\r\nUnmapped holding 9000 int16\r\n")
    site.start_flow("modbus")
    expected = site.rows[0] | {"Unmapped": None}
    wait_for("a sample", lambda: expected in map(readings, site.seen(SAMPLES)))
    site.wait_for_log("flow", "Cannot read Unmapped: Modbus exception 2")


def test_bad_and_uncertain_values_are_null_over_an_encrypted_login(site):
    site.start_plc("opcua", "--secure")
    extra = {"Uncertain": None, "Unknown": None, "Count": -5_000_000_000}
    site.tags.write_text(site.tags.read_text() + "".join(f"{name} ns=2;s={name}\n" for name in extra))
    site.start_flow("opcua", PLC_SECURITY="", PLC_USER=plc_servers.USER, PLC_PASSWORD=plc_servers.PASSWORD)
    assert readings(wait_for("a sample", lambda: site.seen(SAMPLES))[0]) == site.rows[0] | extra
    site.wait_for_log("flow", "Cannot read Unknown: BadNodeIdUnknown")


def test_a_flow_waits_for_a_plc_that_starts_later_and_logs_no_password(site):
    site.tags.write_text("Count ns=2;s=Count\n")
    site.start_flow("opcua", PLC_SECURITY="", PLC_USER=plc_servers.USER, PLC_PASSWORD=plc_servers.PASSWORD)
    site.wait_for_log("flow", "The PLC does not answer")
    site.start_plc("opcua", "--secure")
    wait_for("a sample", lambda: site.seen(SAMPLES))
    assert "secret" not in site.log("flow")


@pytest.mark.parametrize(
    ("protocol", "tags", "variables", "error"),
    [
        ("modbus", "a coil 1", {"PLC_HOST": ""}, "PLC_HOST is not set"),
        ("modbus", "a coil 1", {"PLC_PERIOD_MS": "1s"}, 'PLC_PERIOD_MS is "1s"'),
        ("modbus", "# none", {}, "there are no tags"),
        ("modbus", "a coil 1\na coil 2", {}, "plc.tags:2: a is listed twice"),
        ("modbus", "time coil 1", {}, "names the time"),
        ("modbus", "a holding 400001 int16", {}, 'the address is "400001"'),
        ("modbus", "a holding 1 real", {}, 'the type is "real"'),
        ("modbus", "a holding 1 float32 order=little", {}, 'order is "little"'),
        ("modbus", "a holding 1 int16 scale=0,1", {}, 'scale is "0,1"'),
        ("opcua", "a Tank1.Level", {}, "is not a node id"),
    ],
)
def test_a_wrong_setting_stops_the_flow_and_is_named(site, protocol, tags, variables, error):
    site.tags.write_text(tags)
    assert site.start_flow(protocol, **variables).wait(PATIENCE) == 78
    assert error in site.log("flow")
