"""No event is lost on its way to the database, to rsyslog or to a webhook."""

import json
import random
import re
import ssl
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from loopback import is_listening, reserve_port

RSYSLOG = """
global(workDirectory="{folder}" {keys})
module(load="imtcp" {driver})
input(type="imtcp" address="127.0.0.1" port="{port}")
template(name="fields" type="string" string="%hostname%|%app-name%|%syslogseverity%|%msg%\\n")
action(type="omfile" file="{folder}/syslog.txt" template="fields")
"""
TLS_KEYS = """DefaultNetstreamDriverCAFile="{0}/ca.pem" DefaultNetstreamDriverCertFile="{0}/server.pem"
DefaultNetstreamDriverKeyFile="{0}/server.key"
"""
TLS_DRIVER = 'StreamDriver.Name="gtls" StreamDriver.Mode="1" StreamDriver.AuthMode="anon"'


def start_rsyslog(site, port, tls=False):
    keys, driver = (TLS_KEYS.format(site.folder), TLS_DRIVER) if tls else ("", "")
    (site.folder / "rsyslog.conf").write_text(RSYSLOG.format(folder=site.folder, keys=keys, driver=driver, port=port))
    (site.folder / "syslog.txt").touch()
    site.spawn("rsyslogd", "-n", "-f", site.folder / "rsyslog.conf", "-i", site.folder / "rsyslog.pid")
    site.wait_until(lambda: is_listening(port))


def in_syslog(site):
    text = (site.folder / "syslog.txt").read_text()
    return {(name, int(number)) for name, number in re.findall(r"externalId=(\S+) cn1Label=sequence cn1=(\d+)", text)}


@pytest.fixture
def webhook():
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            status = server.refusals.pop() if server.refusals else 204
            if status == 204:
                event = json.loads(body)["event"]
                server.received.add((event["id"], event["sequence"]))
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Receiver)
    server.received, server.refusals = set(), []
    server.start = threading.Thread(target=server.serve_forever, daemon=True).start
    yield server
    server.server_close()


def test_killed_50_times_it_stores_each_event_once_and_forwards_each(site, webhook):
    webhook.start()
    start_rsyslog(site, port := reserve_port())
    flags = ["--syslog", f"tcp://127.0.0.1:{port}", "--webhook", f"http://127.0.0.1:{webhook.server_port}/hook"]
    sent = [(f"a{number // 2}", number % 2) for number in range(1000)]
    events = [site.event(name, sequence, ["raised", "cleared"][sequence]) for name, sequence in sent]
    chance, console = random.Random(1), site.start_console(*flags)
    for start in range(0, 1000, 20):
        # Half come while it is down, and are what it is busy with when it is killed. Two are repeats.
        site.publish("levee/north/plant/alarm", *events[max(start - 2, 0) : start + 10])
        site.kill(console)
        site.publish("levee/north/plant/alarm", *events[start + 10 : start + 20])
        console = site.spawn("levee", *site.console_args(*flags))
        time.sleep(chance.uniform(0, 0.03))
    site.wait_until(lambda: in_syslog(site) == webhook.received == set(sent))
    assert sorted(site.query("SELECT name, e.sequence FROM events e JOIN alarms a ON a.id = alarm")) == sorted(sent)
    assert site.query("SELECT count(*), count(ended) FROM alarms") == [(500, 500)]


def test_over_tls_events_wait_for_their_destinations_and_go_by_priority(site, webhook):
    site.make_certificates()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(site.folder / "server.pem", site.folder / "server.key")
    webhook.socket, webhook.refusals = context.wrap_socket(webhook.socket, server_side=True), [500, 302]
    webhook.start()
    port, hook = reserve_port(), f"https://127.0.0.1:{webhook.server_port}/secret-token"
    flags = ["--webhook", hook, "--webhook-priority", "high", "--forward-ca-file", "ca.pem"]
    site.start_console("--syslog", f"tls://127.0.0.1:{port}", *flags)
    site.publish(
        "levee/north gate/plant/alarm",
        site.event("minor", priority="low", reason="a=b\n<0>1 - - - - - forged"),
        site.event("grave", priority="high"),
        site.event("grave", 1, "cleared", priority="low"),
    )
    site.wait_until(lambda: "cannot forward to tls://" in site.log("levee"))
    start_rsyslog(site, port, tls=True)
    site.wait_until(lambda: len(in_syslog(site)) == 3 and len(webhook.received) == 2)
    assert webhook.received == {("grave", 0), ("grave", 1)}
    minor, grave, _ = (site.folder / "syslog.txt").read_text().splitlines()
    assert minor.endswith(r"msg=a\=b <0>1 - - - - - forged")
    assert grave.startswith("north_gate|levee|2|CEF:0|Levee|Levee|")
    assert "secret-token" not in site.log("levee")
