"""The child process of `LocalPool`. It calls its `Worker` for each request, and sends heartbeats in between."""

import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from nprim_models.errors import InputError
from nprim_orchestrator.cluster.runner import cause_of
from nprim_orchestrator.cluster.worker import Worker

_HEARTBEAT_S = 0.25  # well under any useful `patience_s`


def _serve(driver: Connection) -> None:
    worker, lock = Worker(), threading.Lock()

    def send(kind: str, content: Any) -> None:
        with lock:
            driver.send((kind, content))

    def send_heartbeats() -> None:
        sent = 0
        while True:
            time.sleep(_HEARTBEAT_S)
            if (beats := worker.heartbeat()) != sent:
                send("heartbeat", sent := beats)

    threading.Thread(target=send_heartbeats, daemon=True).start()
    while True:
        method, arguments = driver.recv()
        try:
            send("answer", getattr(worker, method)(*arguments))
        except InputError as error:
            send("wrong input", str(error))
        except Exception as error:
            send("error", cause_of(error))


if __name__ == "__main__":
    with suppress(EOFError):
        _serve(Connection(int(sys.argv[1])))
