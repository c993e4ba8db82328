"""Signal handling: SIGINT, SIGTERM and SIGHUP raise a `KeyboardInterrupt` that unwinds the command."""

import _thread
import signal
import sys
import threading
from concurrent.futures import Future, wait

_RETRY_DELAY = 0.1  # seconds, for a finalizer to return
_POLL_INTERVAL = 0.1  # seconds


def wait_for_result[T](future: Future[T]) -> T:
    """Return `future.result()`. On Windows, Ctrl-C does not interrupt a wait on a lock, so each wait has a timeout."""
    while not future.done():
        wait([future], _POLL_INTERVAL)
    return future.result()


def install_signal_handlers() -> None:
    """Install the handlers for the rest of the process. A signal that is ignored, as under nohup, stays ignored."""
    signal_numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    handled_numbers = [number for number in signal_numbers if signal.getsignal(number) != signal.SIG_IGN]
    for number in handled_numbers:
        signal.signal(number, signal.default_int_handler)
    default_hook = sys.unraisablehook

    def retry_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
        # Python discards an exception raised in a finalizer or a weakref callback, and every frame runs some.
        if unraisable.exc_type is KeyboardInterrupt and handled_numbers:
            threading.Timer(_RETRY_DELAY, _thread.interrupt_main, handled_numbers[:1]).start()
        else:
            default_hook(unraisable)

    sys.unraisablehook = retry_interrupt
