"""The catalogue of metrics."""

from pathlib import Path

PROMETHEUS, GRAFANA = Path(__file__).with_name("prometheus"), Path(__file__).with_name("grafana")
