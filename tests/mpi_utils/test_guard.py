"""Signals as requests to stop."""

import signal

import pytest

from mpi_utils.guard import StopSignals


@pytest.mark.parametrize(
    ("before", "received"), [(signal.SIG_DFL, signal.SIGHUP), (signal.SIG_IGN, None)]
)
def test_a_hangup_asks_to_stop_unless_under_nohup(before, received):
    original = signal.signal(signal.SIGHUP, before)
    try:
        with StopSignals().listening() as signals:
            signal.raise_signal(signal.SIGHUP)
        assert (signals.received, signal.getsignal(signal.SIGHUP)) == (received, before)
    finally:
        signal.signal(signal.SIGHUP, original)
