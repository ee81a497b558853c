import os
import socket
import sys
import tempfile
import uuid

import pytest
from dshd.supervisor.sd_notify import MANAGER_VARIABLES, Notifier


@pytest.fixture
def listener():
    # Not tmp_path, which can be longer than a socket's address may be.
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"{folder}/notify")
        listener.settimeout(5)
        yield listener


def notifier_for(listener, **environ):
    return Notifier({"NOTIFY_SOCKET": listener.getsockname(), **environ})


def test_each_message_is_one_datagram(listener):
    notifier = notifier_for(listener, WATCHDOG_USEC="60000000")
    notifier.ready()
    notifier.feed()
    notifier.reloading()
    notifier.stopping()
    assert listener.recv(4096) == b"READY=1"
    assert listener.recv(4096) == b"WATCHDOG=1"
    assert listener.recv(4096).startswith(b"RELOADING=1\nMONOTONIC_USEC=")
    assert listener.recv(4096) == b"STOPPING=1"


def test_status_stays_one_short_line(listener):
    notifier = notifier_for(listener)
    notifier.status("停止\nSTOPPING=1\0\udcff")
    assert listener.recv(4096).decode() == "STATUS=停止 STOPPING=1 ?"
    notifier.status("x" * 10_000)
    assert len(listener.recv(20_000)) < 4096


@pytest.mark.skipif(sys.platform != "linux", reason="abstract sockets are Linux's")
def test_abstract_address():
    name = f"dshd-test-{uuid.uuid4()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"\0{name}")
        listener.settimeout(5)
        Notifier({"NOTIFY_SOCKET": f"@{name}"}).ready()
        assert listener.recv(4096) == b"READY=1"


@pytest.mark.parametrize(
    ("limit", "pid_offset", "interval"), [("60000000", 0, 30), ("60000000", 1, None), ("0", 0, None), ("soon", 0, None)]
)
def test_watchdog_interval(listener, limit, pid_offset, interval):
    notifier = notifier_for(listener, WATCHDOG_USEC=limit, WATCHDOG_PID=str(os.getpid() + pid_offset))
    assert notifier.watchdog_interval == interval


@pytest.mark.timeout(10)
def test_a_listener_that_never_reads_does_not_block(listener):
    notifier = notifier_for(listener)
    for _ in range(5000):
        notifier.ready()


def test_a_missing_socket_is_no_error(tmp_path):
    for environ in ({}, {"NOTIFY_SOCKET": str(tmp_path / "gone")}, {"NOTIFY_SOCKET": str(tmp_path / ("x" * 200))}):
        Notifier(environ).ready()
    assert Notifier({"WATCHDOG_USEC": "1000000"}).watchdog_interval is None


def test_all_that_the_notifier_reads_is_kept_from_dsh():
    assert {"NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID"} <= set(MANAGER_VARIABLES)
