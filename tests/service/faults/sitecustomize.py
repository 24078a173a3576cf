"""On a server's PYTHONPATH, this makes a white frame kill it, and a nearly white one break its step."""

import os
import signal

from aot.tracking.tracker import Tracker

step = Tracker.step


def faulty_step(self, frame, *args, **kwargs):
    result = step(self, frame, *args, **kwargs)
    if frame.min() == 255:
        os.kill(os.getpid(), signal.SIGKILL)
    if frame.min() == 254:
        raise RuntimeError("a fault")
    return result


Tracker.step = faulty_step
