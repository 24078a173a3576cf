from dataclasses import replace
from itertools import pairwise

import pytest

from aot.media.runs.marks import Prompt
from aot_app.service.jobs.resuming import Pass, Snapshots, next_pass
from aot_app.service.storage.rows import Run
from tests.service.work import MASK, square

PROMPT = Prompt.from_labels(MASK)


@pytest.mark.parametrize(
    ("start", "end", "order"),
    [(0, 5, [2, 1, 0, 3, 4, 5]), (1, 1, [1]), (2, 3, [2, 3]), (5, 6, [5, 6])],
)
def test_the_count_of_stored_frames_says_where_a_run_is(start, end, order):
    passes = [
        next_pass(Run(revision=1, start=start, end=end, done=done), {3: PROMPT}) for done in range(len(order))
    ]
    assert [one.frontier for one in passes] == order
    assert [one.backward for one in passes] == [frame < 3 for frame in order]


def test_snapshots_stay_few_and_spread_with_the_newest_kept(tmp_path):
    snapshots = Snapshots(tmp_path, Pass(0, 0, None, False), {0: PROMPT}, 8)
    for frame in range(5, 501, 5):
        snapshots.add(frame, b"")
    kept = sorted(int(path.name.split("_")[1]) for path in tmp_path.iterdir())
    assert (len(kept), kept[-1]) == (8, 500)
    assert max(later - earlier for earlier, later in pairwise([0, *kept])) <= 2 * 500 / 8


def test_an_edit_rules_out_the_snapshots_that_have_seen_its_frame(tmp_path):
    forward, backward = Pass(20, 99, None, False), Pass(20, 0, -1, True)

    def nearest(this, prompts):
        snapshot = Snapshots(tmp_path, this, prompts, 8).nearest()
        return snapshot and snapshot.next_frame

    for this, frames in [(forward, (30, 40)), (backward, (15, 5))]:
        for frame in frames:
            Snapshots(tmp_path, this, {20: PROMPT}, 8).add(frame, b"")
    other = Prompt.from_labels(square(1))
    assert nearest(replace(forward, frontier=39), {20: PROMPT}) == 30
    assert nearest(forward, {20: PROMPT, 40: other}) == 40
    assert nearest(forward, {20: PROMPT, 39: other}) == 30
    assert nearest(backward, {20: PROMPT, 39: other}) == 5
    assert nearest(backward, {20: PROMPT, 6: Prompt(PROMPT.size, absent=(1,))}) == 15
    assert nearest(forward, {20: other}) is None
