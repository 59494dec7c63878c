"""The `nprim` command. Each command imports its own work, so that `--help` is quick and a light install runs."""

from nprim_flight.cli import by_hand
from nprim_flight.cli import commands as aircraft
from nprim_flight.cli.running import application, run
from nprim_orchestrator.cli import flight_program, inspection, jobs, maps

app = application(
    "Collect, train, benchmark and fly learned quadrotor planners.",
    jobs.app,
    inspection.app,
    flight_program.app,
    aircraft.app,
    by_hand.app,
    maps.app,
)


def main() -> None:
    run(app)
