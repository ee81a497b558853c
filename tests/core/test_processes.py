import asyncio
import os
import subprocess
import sys
from subprocess import PIPE

import psutil
import pytest
from dshd.base import processes
from dshd.base.dying import until_dying
from dshd.base.races import first_of
from dshd.harness.instance import Instance
from rig.waiting import is_running, tells_of_threads, until


def test_psutil_still_has_the_start_mark_that_is_used_on_macos(monkeypatch):
    monkeypatch.setattr("sys.platform", "darwin")
    assert float(processes._start_mark(os.getpid())) > 0


@pytest.mark.parametrize("error", [SystemError(), RuntimeError("proc_pidinfo() syscall failed"), OSError(102, "")])
@pytest.mark.parametrize("ask", [processes.environment_of, processes.listening_addresses, processes.open_paths])
def test_an_internal_error_of_psutil_counts_as_no_access(monkeypatch, ask, error):
    def fail(*_):
        raise error

    for method in ("environ", "net_connections", "open_files"):
        monkeypatch.setattr(psutil.Process, method, fail)
    with pytest.raises(psutil.AccessDenied):
        ask(psutil.Process())


def test_an_adopted_process_has_not_ended_while_a_thread_of_it_holds_its_port():
    if sys.platform != "linux":
        pytest.skip("only there does the first thread end by itself")
    lingers = """import ctypes, socket, threading, time
held = socket.create_server(("127.0.0.1", 0))
print(held.getsockname()[1], flush=True)
threading.Thread(target=time.sleep, args=(0.5,)).start()
ctypes.CDLL(None).syscall({"x86_64": 60}.get(__import__("platform").machine(), 93), 0)  # this thread alone exits
"""

    async def port_is_taken_at_the_end(child):
        port = int(child.stdout.readline())
        instance = Instance(psutil.Process(child.pid), f"http://127.0.0.1:{port}", None)
        await instance.exited.wait()
        await instance.close()
        return processes.port_is_taken(port)

    with subprocess.Popen([sys.executable, "-c", lingers], stdout=subprocess.PIPE) as child:
        until(lambda: not is_running(child.pid), every=0.01)
        assert not asyncio.run(port_is_taken_at_the_end(child))


@pytest.mark.parametrize("can_tell", [True, False])
def test_the_sign_of_dying_comes_before_the_exit_or_never_and_leaves_no_descriptor(monkeypatch, can_tell):
    if not can_tell:
        monkeypatch.delattr(os, "pidfd_open", raising=False)
    loses_a_thread = """import sys, threading, time
threading.Thread(target=sys.stdin.read).start()
print(flush=True)
time.sleep(60)
"""

    async def signs(child):
        descriptors = psutil.Process().num_fds()
        sign = asyncio.create_task(until_dying(psutil.Process(child.pid)))
        await asyncio.wait([sign], timeout=0.1)
        assert not sign.done()
        child.stdin.close()
        await first_of(sign, seconds=30 if tells_of_threads() else 0.1)
        assert sign.result() is None if tells_of_threads() else sign.cancelled()
        assert child.poll() is None and psutil.Process().num_fds() == descriptors - 1

    with subprocess.Popen([sys.executable, "-c", loses_a_thread], stdin=PIPE, stdout=PIPE) as child:
        try:
            child.stdout.readline()
            asyncio.run(signs(child))
        finally:
            child.kill()
