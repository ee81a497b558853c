"""dsh with no supervisor: the unit that the gate and recovery are measured in."""

import subprocess
import time

from .probe import Outage, await_answer
from .timing import seconds

SETTLE_SECONDS = 1.0  # dsh goes on loading for a moment after its first answer


class BareDsh:
    def __init__(self, site, *options):
        self._site = site
        self._command = [site.dsh, "--profile", "web", *options, "--no-open", "--port", site.port]
        self.boot()  # the first boot of a home also writes its files

    def boot(self):
        """From spawn to the first answer."""
        took = seconds(self._start)
        time.sleep(SETTLE_SECONDS)
        self._stop()
        return took

    def boot_to_link(self):
        """From spawn to the printed link, which comes once every plugin has loaded."""
        began = time.monotonic()
        self._process = self._site.spawn(*self._command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        with self._process.stdout as printed:
            assert printed.readline().startswith(b"dsh web: ")
            took = time.monotonic() - began
            self._stop()
        return took

    def stop_and_start(self):
        """How long it is unreachable, from SIGTERM on."""
        self._start()
        time.sleep(SETTLE_SECONDS)
        with Outage(self._site.port) as outage:
            self._stop()
            self._start()
        self._stop()
        return outage.seconds

    def _start(self):
        site = self._site
        self._process = site.spawn(*self._command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        await_answer(site.port)

    def _stop(self):
        self._process.terminate()
        self._process.wait()
