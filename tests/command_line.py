"""Runs the installed `nprim` as a user would."""

import csv
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import psutil
from prometheus_client.parser import text_string_to_metric_families

BIN = Path(sys.executable).parent
_PORTS = iter(range(24_000 + os.getpid() % 64 * 128, 32_768))
BENCH = "bench --planners neural-primitive,expert,straight --guard check --episodes 12 --seed 7"
COLLECT = "collect --pilot expert --samples 4000 --seed 7"
# Whatever wraps the tests may have set these; the command must get by without.
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("RAY_", "GZ_"))}


def nprim(arguments, cwd, prefix=(), environment=ENVIRONMENT):
    command = [*prefix, BIN / "nprim", *arguments.split()]
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=400)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextmanager
def running(arguments, cwd, environment=ENVIRONMENT):
    """In a process group of its own, as in a terminal."""
    command = [BIN / "nprim", *arguments.split()]
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=cwd, env=environment, start_new_session=True, **pipes) as process:
        try:
            yield process
        finally:
            process.terminate()


def wait_until(condition, timeout_s=240):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return result


def processes_in(folder):
    """Everything that a command starts inherits its working folder, even once orphaned."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            found += [process] * (process.cwd() == str(folder))
    return found


def end_processes_in(folder):
    for process in processes_in(folder):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def free_port():
    """From below the range in which the system hands ports out, so that none is taken before it is used."""
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def rows(folder):
    with suppress(FileNotFoundError), (folder / "episodes.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))
    return []


def flights(folder):
    """The rows, without what depends on the machine or on --traces."""
    return [{k: v for k, v in row.items() if not ("_ms" in k or k == "trace")} for row in rows(folder)]


def shards(folder):
    return {path.name: path.read_bytes() for path in folder.glob("shard-*")}


def fetch(url):
    with suppress(OSError), build_opener(ProxyHandler({})).open(url) as reply:
        return reply.read().decode()
    return ""


def total(exposition, name, **labels):
    samples = [sample for family in text_string_to_metric_families(exposition) for sample in family.samples]
    return sum(sample.value for sample in samples if sample.name == name and labels.items() <= sample.labels.items())


def scrape(port, name):
    return total(fetch(f"http://127.0.0.1:{port}/metrics"), name)
