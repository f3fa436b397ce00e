"""Hostile signal names stay text: in the report as Chromium shows it, and in scores as a spreadsheet reads them."""

import csv
import io
import json
import os
import shutil
import subprocess
from urllib.parse import unquote

import pandas as pd
import pytest

HOSTILE_NAMES = {
    "L_T1": "<img src=x onerror=\"document.title='owned'\">",
    "L_T2": "=1+1</b></svg><script>document.title='owned'</script>",
    "L_T3": "\"><h1 id='owned'>&amp;",
}

# The report forbids scripts of its own, so a page around it reports what Chromium made of it.
PROBE = """<!doctype html><pre id=found></pre><iframe src=report.html width=1100 height=900></iframe><script>
onload = () => {
  const page = frames[0].document, all = selector => [...page.querySelectorAll(selector)];
  found.textContent = encodeURIComponent(JSON.stringify({
    title: page.title,
    intruders: all('script, img, link, #owned').length,
    captions: all('figcaption b').map(caption => caption.textContent),
    attacks: all('figure')[0].querySelectorAll('rect.attack').length,
    scoreWidth: all('path.line')[0].getBoundingClientRect().width,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  }));
};
</script>"""


@pytest.fixture(scope="module")
def hostile(levee, plant, tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    for name in ["history.csv", "attacks.csv"]:
        pd.read_csv(plant / name).rename(columns=HOSTILE_NAMES).to_csv(folder / name, index=False)
    levee("train", folder / "history.csv", "-o", folder / "plant.onnx")
    return folder


def probe(folder):
    chromium = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert chromium, "put chromium on PATH, or name the browser in CHROMIUM"
    (folder / "probe.html").write_text(PROBE)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", "--allow-file-access-from-files", "--dump-dom"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = [chromium, *flags, f"--user-data-dir={folder / 'profile'}", (folder / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", check=True, timeout=120).stdout
    return json.loads(unquote(dom.split('<pre id="found">')[1].split("</pre>")[0]))


def test_chromium_draws_the_report_and_shows_names_as_text(levee, hostile):
    levee("evaluate", hostile / "plant.onnx", hostile / "attacks.csv", "--report", hostile / "report.html")
    page = probe(hostile)
    assert page["title"] == "plant.onnx on attacks.csv"
    assert (page["intruders"], page["attacks"], page["overflow"]) == (0, 4, 0)
    assert page["scoreWidth"] > 800
    assert HOSTILE_NAMES["L_T2"] in page["captions"]


def test_no_cell_of_the_scores_is_a_formula(levee, hostile):
    rows = list(csv.reader(io.StringIO(levee("score", hostile / "plant.onnx", hostile / "attacks.csv"))))
    assert {len(row) for row in rows} == {4}
    suspects = {name for row in rows for name in row[3].split(";")}
    assert "'" + HOSTILE_NAMES["L_T2"] in suspects
    assert not any(name.startswith("=") for name in suspects)
