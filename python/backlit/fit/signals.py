"""Holding back the signals that end a process, until a fit has been saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Ctrl-C; a scheduler, a container or `timeout`; and a closed terminal, which Windows does not tell.
_STOPPING = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yields the list of the signals that have come. The first takes its effect on leaving.

    A second Ctrl-C acts at once. Other repeats do not, since `timeout` sends its signal twice.
    """
    caught: list[int] = []
    if threading.current_thread() is not threading.main_thread():
        yield caught
        return

    def note(number: int, _: object) -> None:
        if number == signal.SIGINT and number in caught:
            raise KeyboardInterrupt
        caught.append(number)

    # What `nohup` ignores stays ignored. A shell's background jobs ignore Ctrl-C without asking.
    heeded = [n for n in _STOPPING if n == signal.SIGINT or signal.getsignal(n) != signal.SIG_IGN]
    previous = {number: signal.signal(number, note) for number in heeded}
    try:
        yield caught
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
    if caught and previous[caught[0]] == signal.SIG_DFL:
        raise SystemExit(128 + caught[0])  # As a shell reports the signal, but after cleaning up.
    if caught:
        signal.raise_signal(caught[0])
