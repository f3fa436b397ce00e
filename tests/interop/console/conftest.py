"""A Mosquitto, and consoles that listen to it, each as a process of its own."""

import json
import os
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest
from loopback import reserve_port

CERTIFICATES = """
key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes'
openssl req -x509 $key -subj /CN=ca -keyout ca.key -out ca.pem
openssl req -x509 $key -subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key \
    -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1
"""


class Site:
    """Programs run in its folder, and log to files there."""

    def __init__(self, folder, broker, bin_dir):
        self.folder, self.broker, self.processes = folder, broker, []
        self.path = os.pathsep.join([str(bin_dir), os.environ["PATH"], "/usr/sbin"])
        self.port = reserve_port()
        self.url = f"http://127.0.0.1:{self.port}"

    @staticmethod
    def wait_until(has_happened, seconds=60):
        deadline = time.monotonic() + seconds
        while not has_happened():
            assert time.monotonic() < deadline, "gave up waiting"
            time.sleep(0.01)

    def find(self, program):
        found = shutil.which(program, path=self.path)
        assert found, f"{program} is not installed"
        return found

    def run(self, program, *args, check=True, **options):
        command = [self.find(program), *map(str, args)]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=check, **options)

    def spawn(self, program, *args):
        with (self.folder / f"{program}.log").open("a") as log:
            process = subprocess.Popen([self.find(program), *map(str, args)], cwd=self.folder, stdout=log, stderr=log)
        self.processes.append(process)
        return process

    def log(self, program):
        return (self.folder / f"{program}.log").read_text()

    @staticmethod
    def kill(process):
        process.kill()
        process.wait()

    def console_args(self, *flags):
        listen = [] if "--listen" in flags else ["--listen", f"127.0.0.1:{self.port}"]
        return ["console", "--broker", self.broker.url, "--database", "console.sqlite", *listen, *flags]

    def start_console(self, *flags):
        """Returns once it has subscribed."""
        (self.folder / "levee.log").write_text("")
        console = self.spawn("levee", *self.console_args(*flags))
        self.wait_until(lambda: "listening to" in self.log("levee") or console.poll() is not None)
        assert console.poll() is None, self.log("levee")
        return console

    def make_certificates(self):
        self.run("sh", "-ec", CERTIFICATES)

    def publish(self, topic, *payloads):
        lines = "".join((it if isinstance(it, str) else json.dumps(it)) + "\n" for it in payloads)
        self.run("mosquitto_pub", "-h", "127.0.0.1", "-p", self.broker.port, "-q", 1, "-t", topic, "-l", input=lines)

    def query(self, sql):
        with closing(sqlite3.connect(self.folder / "console.sqlite")) as database:
            return database.execute(sql).fetchall()

    @staticmethod
    def event(name, sequence=0, state="raised", **more):
        times = {"time": "2026-03-01T10:00:00Z", "onset": "2026-03-01T10:00:00Z"}
        rest = {"score": 2, "suspects": [], "model": "", "timing_us": {"decode": 1, "inference": 1, "end_to_end": 3}}
        return {"id": name, "sequence": sequence, "state": state, "reason": f"because of {name}"} | times | rest | more


@pytest.fixture
def site(tmp_path, broker, bin_dir, monkeypatch):
    monkeypatch.setenv("USER", "kim")
    site = Site(tmp_path, broker, bin_dir)
    yield site
    for process in site.processes:
        site.kill(process)
