"""Whether dsh answers, asked in the same cheap way whoever supervises it."""

import http.client
import threading
import time
from contextlib import closing

from rig.waiting import until

POLL_SECONDS = 0.01


def http_status(port, path="/"):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=2)) as connection:
        try:
            connection.request("GET", path)
            return connection.getresponse().status
        except (OSError, http.client.HTTPException):
            return None


def answers(port):
    return http_status(port) == 401  # dsh asks for a login


def await_answer(port):
    until(lambda: answers(port), every=POLL_SECONDS)


class Outage:
    """Adds up the time from the last answer before each miss to the first one after it, during a `with` block."""

    def __init__(self, port):
        self.seconds = 0.0
        self._port = port
        self._over = threading.Event()
        self._thread = threading.Thread(target=self._watch, daemon=True)

    def __enter__(self):
        await_answer(self._port)
        self._answered = time.monotonic()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._over.set()
        self._thread.join()

    def _watch(self):
        missed = False
        while True:
            is_last = self._over.wait(POLL_SECONDS)
            if is_up := answers(self._port):
                now = time.monotonic()
                self.seconds += now - self._answered if missed else 0.0
                self._answered = now
            missed = not is_up
            if is_last:
                return
