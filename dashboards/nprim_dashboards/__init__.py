"""The catalogue of metrics."""

from pathlib import Path

PROMETHEUS = Path(__file__).with_name("prometheus")
GRAFANA = Path(__file__).with_name("grafana")
LOOPBACK = "127.0.0.1"  # where metrics are served, unless the user names another interface
