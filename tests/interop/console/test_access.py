"""Who may see the pages and post to them."""

import http.client
import ssl

FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def request(site, path, body=None, tls=False, **headers):
    if tls:
        context = ssl.create_default_context(cafile=site.folder / "ca.pem")
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        connection = http.client.HTTPSConnection("127.0.0.1", site.port, context=context)
    else:
        connection = http.client.HTTPConnection("127.0.0.1", site.port)
    connection.request("POST" if body else "GET", path, body, FORM | headers)
    return connection.getresponse()


def test_another_site_can_neither_read_nor_post(site):
    site.start_console()
    site.publish("levee/north/plant/alarm", site.event("a"))
    site.wait_until(lambda: request(site, "/alarms/1").status == 200)
    assert request(site, "/", Host=f"rebound.example:{site.port}").status == 421
    assert request(site, "/", Host=f"localhost:{site.port}").status == 200
    for origin in [{}, {"Origin": "null"}, {"Origin": "http://other.example"}, {"Origin": "http://127.0.0.1:1"}]:
        assert request(site, "/alarms/1/acknowledge", "by=kim", **origin).status == 403
    assert site.query("SELECT count(*) FROM actions") == [(0,)]
    assert request(site, "/alarms/1/acknowledge", "by=kim", Origin=site.url).status == 303
    assert [request(site, path).status for path in ["/alarms/9", "/alarms?from=x", "/alarms.csv?kind=x"]] == [
        404,
        400,
        400,
    ]


def test_another_address_needs_users_and_tls(site):
    site.make_certificates()
    site.run("levee", "password", "kim", "--users", "users", input="correct horse\n")
    for flags in [[], ["--users", "users"], ["--tls-cert", "server.pem", "--tls-key", "server.key"]]:
        refused = site.run("levee", *site.console_args("--listen", "0.0.0.0:0", *flags), check=False, timeout=30)
        assert refused.returncode == 1 and "needs --users" in refused.stderr


def test_with_users_nothing_is_shown_before_signing_in(site):
    site.make_certificates()
    site.run("levee", "password", "kim", "--users", "users", input="correct horse\n")
    assert "horse" not in (site.folder / "users").read_text()
    site.start_console("--users", "users", "--tls-cert", "server.pem", "--tls-key", "server.key")
    site.publish("levee/north/plant/alarm", site.event("a"))
    origin = {"tls": True, "Origin": f"https://127.0.0.1:{site.port}"}
    for path in ["/", "/alarms", "/alarms.csv", "/alarms/1", "/detectors", "/detectors/1", "/pulse"]:
        assert request(site, path, tls=True).getheader("Location") == "/sign-in"
    for wrong in ["name=kim&password=wrong", "name=nobody&password=correct+horse"]:
        assert request(site, "/sign-in", wrong, **origin).getheader("Set-Cookie") is None
    cookie = request(site, "/sign-in", "name=kim&password=correct+horse", **origin).getheader("Set-Cookie")
    assert "HttpOnly" in cookie and "Secure" in cookie
    origin["Cookie"] = cookie.split(";")[0]
    request(site, "/alarms/1/acknowledge", "by=somebody+else", **origin)
    assert site.query("SELECT operator FROM actions") == [("kim",)]
    site.run("levee", "password", "kim", "--users", "users", input="battery staple\n")
    assert request(site, "/", **origin).getheader("Location") == "/sign-in"
