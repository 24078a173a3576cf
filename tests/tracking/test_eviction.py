import numpy as np

from aot.tracking.eviction import Held, choose_victim


def reference(frame, *objects):
    return Held(frame, True, objects)


def test_the_entry_that_leaves_the_smallest_gap_goes():
    held = [Held(45), reference(0, 1), Held(20), Held(40)]
    assert held[choose_victim(held, Held(50), [1])] == Held(45)
    assert held[choose_victim(held, Held(90), [1])] == Held(40)


def test_memory_stays_spread_over_a_long_video():
    held = [reference(0, 1), *map(Held, range(5, 50, 5))]
    for frame in range(50, 20_000, 5):
        held[choose_victim(held, Held(frame), [1])] = Held(frame)
        frames = sorted(entry.frame for entry in held)
        assert frames[0] == 0 and np.diff(frames).max() <= frame / 4


def test_references_stay_while_they_have_no_more_than_half():
    held = [reference(0, 1), reference(1, 1), Held(50), Held(100)]
    assert not held[choose_victim(held, Held(150), [1])].reference


def test_past_half_the_oldest_reference_goes_that_no_object_depends_on():
    held = [reference(0, 1), reference(10, 2), reference(20, 1), reference(30, 1), Held(35), Held(40)]
    assert held[choose_victim(held, reference(45, 1), [1, 2])].frame == 20
    assert held[choose_victim(held, reference(45, 2), [1, 2])].frame == 10
    assert held[choose_victim(held, reference(45, 1), [1])].frame == 10


def test_the_first_reference_stays_when_every_reference_is_an_objects_only_one():
    held = [reference(20, 3), reference(0, 1), reference(10, 2)]
    assert held[choose_victim(held, reference(30, 4), [1, 2, 3, 4])].frame == 10


def test_the_smallest_bank_keeps_the_first_reference_and_the_newest_entry():
    for second in (Held(5), reference(5, 2)):
        for new in (Held(9), reference(9, 3)):
            assert choose_victim([reference(0, 1), second], new, [1, 2, 3]) == 1
