"""Serves a command's Prometheus metrics while it runs, and saves their last values when it ends."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from prometheus_client import push_to_gateway, write_to_textfile

from nprim_dashboards.catalogue import Metrics
from nprim_models.errors import InputError

_PUSH_TIMEOUT_S = 10


@contextmanager
def live_metrics(command: str, final: Path, port: int | None, host: str, pushgateway: str | None) -> Iterator[Metrics]:
    """Yield a command's metrics, served on `port` if that is given.

    However the command ends, if it did any work its last values go to the file `final` and to the Pushgateway.
    """
    metrics = Metrics(command)
    with ExitStack() as stack:
        if port is not None:
            try:
                stack.enter_context(metrics.served(host, port))
            except OSError as error:
                raise InputError(f"cannot serve metrics on {host}:{port}: {error.strerror}") from None
        try:
            yield metrics
            metrics.finished.set(1)
        finally:
            if metrics.has_progressed:
                _save(metrics, final, pushgateway)


def _save(metrics: Metrics, final: Path, pushgateway: str | None) -> None:
    """Write and push the last values. The work itself is safe by now, so a failure is only reported."""
    try:
        write_to_textfile(str(final), metrics.registry)
    except OSError as error:
        print(f"nprim: cannot write {final}: {error.strerror}", file=sys.stderr)
    if pushgateway:
        try:
            push_to_gateway(pushgateway, "nprim", metrics.registry, {"run": str(final.resolve())}, _PUSH_TIMEOUT_S)
        except (OSError, ValueError) as error:
            print(f"nprim: cannot push the metrics to {pushgateway}: {error}", file=sys.stderr)
