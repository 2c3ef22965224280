"""For tests that act on a sweep while it runs."""

import threading
import time
from concurrent.futures import Future

PATIENCE_SECONDS = 300


def in_background(action, *arguments, **options):
    """A future. Its thread is a daemon, so that a stuck sweep fails a test and does not hang it."""
    future = Future()

    def run():
        try:
            future.set_result(action(*arguments, **options))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def wait_for(condition, during=None, pause=0.05):
    """The condition's first true value. `during` is a future that must not end before then."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert not (during and during.done()), f"it ended too soon: {during.result()}"
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return value
