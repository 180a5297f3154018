"""Catch the signals that ask a training to stop, so that it can save its state first."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import NoReturn

# Ctrl-C, a scheduler's request, a terminal that closes (Unix), and Ctrl-Break (Windows).
_SIGNALS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
    if hasattr(signal, name)
]


def stop_for(signal_number: int) -> NoReturn:
    """Raise KeyboardInterrupt for Ctrl-C, and otherwise exit with the signal's usual status."""
    if signal_number == signal.SIGINT:
        raise KeyboardInterrupt
    raise SystemExit(128 + signal_number)


class StopSignals:
    """Turns the first signal into an exception, at once or at the end of a `deferred` block.

    Later signals are ignored, because a scheduler may send one to each process of a job, and
    those pass it on to each other. Only a second Ctrl-C always stops the program at once.
    """

    def __init__(self) -> None:
        self.received: list[int] = []
        self._is_deferring = False
        self._caught: list[int] = []

    @contextmanager
    def caught(self) -> Iterator[None]:
        """Handle the signals during the block, apart from those that `nohup` or `&` turned off."""
        handlers = {}
        if threading.current_thread() is threading.main_thread():  # No other may handle signals.
            handlers = {number: signal.getsignal(number) for number in _SIGNALS}
        self._caught = [n for n in handlers if handlers[n] not in (None, signal.SIG_IGN)]
        self.install_handlers()
        try:
            yield
        finally:
            for number, handler in handlers.items():
                if handler is not None:
                    signal.signal(number, handler)

    def install_handlers(self) -> None:
        """Take the signals over from whoever handles them now."""
        for number in self._caught:
            signal.signal(number, self._handle)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Only note a signal in `received` during the block, and stop for it afterwards."""
        self._is_deferring = True
        try:
            yield
        finally:
            self._is_deferring = False
        if self.received:
            stop_for(self.received[0])

    def _handle(self, number: int, frame: FrameType | None) -> None:
        is_first = not self.received
        is_second_ctrl_c = number == signal.SIGINT and number in self.received
        self.received.append(number)
        if is_second_ctrl_c or (is_first and not self._is_deferring):
            stop_for(number)
