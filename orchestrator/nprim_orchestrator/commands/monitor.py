"""`nprim monitor`: Prometheus, on the shipped scrape config and alert rules."""

import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from nprim_dashboards import GRAFANA, PROMETHEUS
from nprim_models.errors import InputError, NprimError


def monitor(targets: Sequence[str], port: int, data: Path) -> NoReturn:
    addresses = [f"127.0.0.1:{target}" if target.isdecimal() else target for target in targets]
    if wrong := [one for one in addresses if "/" in one or not one.rpartition(":")[2].isdecimal()]:
        raise InputError(f"write a target as PORT or HOST:PORT, and not as {wrong[0]}")
    if not (program := shutil.which("prometheus")):
        raise NprimError("Prometheus is not on the PATH; Debian and conda-forge both have it as `prometheus`")
    data.mkdir(parents=True, exist_ok=True)
    for file in PROMETHEUS.glob("*.yml"):
        if not (data / file.name).exists():  # a user's edits stand
            shutil.copyfile(file, data / file.name)
    (data / "nprim-targets.json").write_text(json.dumps([{"targets": addresses}]), encoding="utf-8")
    print(f"Prometheus is at http://127.0.0.1:{port}, and Grafana's dashboards are in {GRAFANA}", flush=True)
    options = {"config.file": data / "prometheus.yml", "storage.tsdb.path": data / "tsdb", "log.level": "warn"}
    flags = [f"--{name}={value}" for name, value in options.items()]
    os.execv(program, [program, *flags, f"--web.listen-address=127.0.0.1:{port}"])
