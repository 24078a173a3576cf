import aot
from tests.media.clips import moving_discs

FRAMES, TRUTHS = moving_discs(10, 48, 64)


def tracked(model, frames=FRAMES, labels=None, absent=None, remove=None):
    """What a tracker in this process makes of the frames. The keywords are by frame number."""
    tracker, steps = aot.Tracker(model), []
    for number, frame in enumerate(frames):
        if number in (remove or {}):
            tracker.remove(remove[number])
        given = (labels or {0: TRUTHS[0]}).get(number)
        steps.append(tracker.step(frame, given, absent=(absent or {}).get(number, ())))
    return steps


def assert_same(results, steps, numbers=None):
    assert [result.frame for result in results] == list(range(len(steps)) if numbers is None else numbers)
    for result in results:
        assert (result.labels() == steps[result.frame].labels).all(), f"frame {result.frame}"
        assert result.objects == steps[result.frame].objects
