"""Results, and their place in docs/speed.md."""

import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "speed.md"


@dataclass(frozen=True)
class Row:
    work: str
    ours: str
    peer: str
    result: str
    target: str = ""
    holds: bool | None = None


def figure(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def compare(work: str, ours: float, peer: float, unit: str, target: float | None, name: str = "") -> Row:
    """A row for a cost that should be `target` times lower than the peer's."""
    cells = (work, figure(ours, unit), f"{name} {figure(peer, unit)}".strip(), f"{peer / ours:.1f}x")
    return Row(*cells) if target is None else Row(*cells, f"{target:g}x", peer / ours >= target)


def render(rows: list[Row]) -> str:
    lines = ["| Work | Levee | Peer | Result | Target |", "|---|--:|--:|--:|---|"]
    for row in rows:
        verdict = {None: "", True: ", met", False: ", **missed**"}[row.holds]
        lines.append(f"| {row.work} | {row.ours} | {row.peer} | {row.result} | {row.target}{verdict} |")
    return "\n".join(lines)


def machine() -> str:
    about = Path("/proc/cpuinfo").read_text()
    named = re.search(r"^model name\s*: (.+)$", about, re.MULTILINE)
    has_avx512 = "avx512f" in about and "-avx512f" not in os.environ.get("TRACT_CPU_ISA", "")
    vectors = "AVX-512" if has_avx512 else "AVX2" if "avx2" in about else platform.machine()
    return f"{named[1] if named else 'a processor'} ({vectors}, {os.cpu_count()} cores)"


def publish(job: str, rows: list[Row]) -> None:
    """Replaces what stands between the job's two markers."""
    before, start, rest = PAGE.read_text().partition(f"<!-- {job} -->\n")
    _, end, after = rest.partition(f"<!-- /{job} -->")
    if not end:
        raise SystemExit(f"{PAGE} has no markers for {job}")
    PAGE.write_text(f"{before}{start}{render(rows)}\n\nMeasured on {machine()}.\n{end}{after}")
