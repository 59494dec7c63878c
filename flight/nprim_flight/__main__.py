"""`python -m nprim_flight` has the aircraft's commands alone. SITL starts the flight program this way."""

from nprim_flight.cli import by_hand
from nprim_flight.cli.commands import app
from nprim_flight.cli.running import application, run

if __name__ == "__main__":
    run(application("Check an aircraft, and fly it.", app, by_hand.app))
