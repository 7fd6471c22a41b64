"""Opens reports in headless Chromium, as a phone and a desktop show them."""

import html
import json
import os
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")

WIDTHS = [390, 800, 1280]
ODD_NAME = "handins/" + "WWW@数学&<b> O'Neil_" * 6 + "M" * 70 + ".c"

# Runs in each page's frame, and adds what it finds to the page around it.
INSPECT = """<script>
const say = (text) => parent.document.querySelector("pre").append(`${innerWidth}: ${text}\\n`);
addEventListener("error", (event) => say(`console: ${event.message ?? event.target.src}`), true);
addEventListener("load", () => {
  const box = (element) => element.getBoundingClientRect();
  const page = document.documentElement;
  if (page.scrollWidth > page.clientWidth) say("overflow: the page");
  for (const element of document.querySelectorAll("h1, h2, h3, h4, p, pre, th, td")) {
    if (element.scrollWidth > element.clientWidth + 1) say(`overflow: ${element.textContent}`);
  }
  for (const link of document.querySelectorAll("a[href]")) {
    if (!document.querySelector(link.getAttribute("href"))) say(`dead link: ${link.textContent}`);
  }
  const charts = [...document.querySelectorAll("svg")].filter((svg) => box(svg).width > 0);
  if (!charts.length || box(charts[0]).top > 400) say("no chart on the first screen");
  for (const svg of charts) {
    const frame = box(svg);
    const labels = [...svg.querySelectorAll("text")].map((t) => [t.textContent, box(t)]);
    labels.forEach(([text, a], i) => {
      if (a.left < frame.left || a.right > frame.right || a.bottom > frame.bottom)
        say(`overflow: ${text}`);
      if (text && a.height < 11) say(`too small: ${text}`);
      for (const [other, b] of labels.slice(0, i)) {
        if (a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom)
          say(`overlap: ${other} and ${text}`);
      }
    });
  }
  say("inspected");
});
</script>"""


def faults_of(pages, folder):
    """What is wrong with the pages, at each of the widths."""
    sources = [html.escape(page.replace("<style>", INSPECT + "<style>", 1)) for page in pages]
    frames = [
        f'<iframe width={w} height=800 srcdoc="{s}"></iframe>' for s in sources for w in WIDTHS
    ]
    (folder / "frames.html").write_text('<meta charset="utf-8"><pre></pre>' + "".join(frames))
    flags = "--headless --no-sandbox --disable-gpu --hide-scrollbars --enable-logging=stderr"
    offline = ["--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder / 'profile'}"]
    command = [CHROMIUM, *flags.split(), *offline, "--dump-dom", (folder / "frames.html").as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120)
    lines = html.unescape(re.search("<pre>(.*?)</pre>", done.stdout, re.S)[1]).splitlines()
    faults = [line for line in lines if not line.endswith(": inspected")]
    assert len(lines) - len(faults) == len(frames)
    return faults + [f"console: {text}" for text in re.findall(r":CONSOLE\S* (.*)", done.stderr)]


def row(event, gemm, **fields):
    gpu = gemm.startswith("cu")
    backend = {"kind": "cuda" if gpu else "cpu", "device": "Card 9000" if gpu else "Chip"}
    machine = {"cpu": "Chip(R) Platinum 8480+ Processor with a long name", "cores": "16"}
    common = {"event": event, "schema": 1, "machine": machine, "gemm": gemm, "backend": backend}
    return common | {"threads": None if gpu else 16, "estimate": False} | fields


def run(gemm, seconds, share=0.8, **fields):
    epoch = {"examples": 60000, "gemm_share": share}
    history = [
        epoch | {"train_seconds": seconds * (1 + i / 50), "test_accuracy": 0.95 + i / 100}
        for i in range(3)
    ]
    work = {"dataset": "mnist", "layers": [784, 256, 10], "batch_size": 128, "seed": 1}
    sizes = {"train_examples": 60000, "test_examples": 10000}
    return row("run", gemm, **(work | sizes | {"history": history} | fields))


def product(gemm, m, seconds):
    times = dict.fromkeys(["seconds", "low_seconds", "high_seconds"], seconds)
    if gemm.startswith("cu"):
        parts = ["launch", "upload", "download", "resident", "round_trip"]
        times |= {f"{part}_seconds": seconds * (2 + i) for i, part in enumerate(parts)}
    return row("gemm", gemm, op="NN", m=m, n=10, k=784, samples=9, **times)


def every_section():
    names = ["naive", "blocked_simple", "blocked", "sparse", *(f"cuda_rung_{i}" for i in range(20))]
    rows = [run(name, 12 / 1.45**i) for i, name in enumerate(names)]
    rows += [run("cuda_fused", 0.002, None), run("torch_eager_cpu", 1, None, peer=True)]
    rows += [run(name, 9 / 2**i, batch_size=8) for i, name in enumerate(names[:9])]
    rows += [run("blocked_simple", 3 + tile / 9, tile=tile) for tile in [1, 16, 17, 18, 1024]]
    for m in [5, 500, 50000]:
        rows += [product("blocked", m, m * 2e-7), product("cublas", m, 3e-6 + m * 1e-9)]
    return [*rows, row("ceilings", "", gflops=1600, gigabytes_per_second=100)]


def a_class():
    rows = [run("blocked", 0.1, dataset=ODD_NAME)]
    for i in range(3):
        name = f"{ODD_NAME}{i}"
        rows += [run(name, 50 * 30**i, kernel=name, dataset=ODD_NAME, estimate=i == 2)]
        rows += [row("check", name, kernel=name, outcome="passed")]
    wrong = {"outcome": "wrong", "diagnosis": "missing_k", "explanation": "x" * 300}
    failure = row("failure", "", what=ODD_NAME, reason="it diverged")
    return [*rows, row("check", ODD_NAME, kernel=ODD_NAME, **wrong), failure]


def report(rows, folder):
    folder.mkdir()
    (folder / "runs.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    program = os.environ.get("MNISTTRAIN_PROGRAM")
    command = [program] if program else [sys.executable, "-m", "mnisttrain"]
    subprocess.run([*command, "report", folder], check=True, stdout=subprocess.DEVNULL)
    for chart in folder.glob("charts/*.svg"):
        ElementTree.parse(chart)  # a browser shows no SVG file that is not well-formed
    return (folder / "report.html").read_text()


def test_nothing_overflows_overlaps_or_fails(tmp_path):
    pages = [report(rows(), tmp_path / rows.__name__) for rows in [every_section, a_class]]
    assert faults_of(pages, tmp_path) == []


def test_each_kind_of_fault_is_found(tmp_path):
    page = """<style></style><p style="width: 500px">wide</p><svg width=300 height=99>
        <text x=9 y=20>one</text><text x=12 y=24>two</text><text x=290 y=60>outside</text>
        <rect width=-1></rect></svg><img src="absent.png">"""
    faults = "\n".join(faults_of([page], tmp_path))
    for fault in ["390: overflow: the page", "overlap: one and two", "overflow: outside"]:
        assert fault in faults
    assert "1280: overflow: the page" not in faults
    assert re.search("console: .*negative", faults)
    assert re.search("console: .*absent.png", faults)
