"""Reads what a sweep measured on this machine, and adds the peers' rows beside it."""

import json
import os
import platform
import uuid
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def cpu_name() -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        if line.startswith("model name"):
            return line.split(":", 1)[1].strip()
    return f"{platform.machine()} CPU"


def measured(folder: Path, event: str, device: str, fields: list[str]) -> list[Row]:
    """One of mnisttrain's rows from this machine for each distinct value of `fields`."""
    rows: dict[str, Row] = {}
    for path in sorted(folder.glob("*.jsonl")):
        for line in path.read_text().splitlines():
            try:
                row = json.loads(line)
            except json.JSONDecodeError:
                continue
            if (
                row.get("event") == event
                and not row.get("peer")
                and all(field in row for field in fields)
                and row["backend"]["kind"] == device
                and row["machine"]["cpu"] == cpu_name()
                and int(row["machine"]["cores"]) <= len(os.sched_getaffinity(0))
            ):
                rows.setdefault(json.dumps([row[field] for field in fields]), row)
    if not rows:
        raise SystemExit(f"{folder} has no {device} '{event}' rows from this machine; sweep first")
    return list(rows.values())


def append(folder: Path, like: Row, fields: list[str], peer: str, library: str, rest: Row) -> None:
    """Stores a peer's result for the work that `fields` of the row `like` describe."""
    backend = {"kind": like["backend"]["kind"], "device": like["backend"]["device"]}
    row = {field: like[field] for field in ["event", "schema", "machine", "device", *fields]}
    row |= {"gemm": peer, "peer": True, "backend": backend | {"library": library}}
    row.setdefault("precision", "fp32")
    row |= {"estimate": False, "id": f"{peer} {uuid.uuid4().hex[:8]}"} | rest
    with (folder / "peers.jsonl").open("a") as file:
        file.write(json.dumps(row, separators=(",", ":")) + "\n")
