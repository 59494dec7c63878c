"""Options that the aircraft's commands share with the simulation's."""

from typing import Annotated

from typer import Option

MetricsPort = Annotated[int | None, Option(min=1, max=65535, help="Serve Prometheus metrics on this port.")]
MetricsHost = Annotated[str, Option(metavar="ADDRESS", help="The interface to serve them on.")]
Pushgateway = Annotated[str | None, Option(metavar="URL", help="Push their final values there.")]
PolicyName = Annotated[str, Option(metavar="NAME", help="A shipped policy, FILE.pt, or your own module:Class.")]
