import itertools
from queue import Queue
from threading import Event

import pytest

import aot
from aot_app.client import Absent, Client, Mask, Remove, ServiceError
from tests.client.relay import Relay
from tests.client.scene import FRAMES, TRUTHS, assert_same, tracked
from tests.media.clips import encoded
from tests.service.server import PATIENCE, wait_for

PNGS = [encoded(frame) for frame in FRAMES]
FIRST_MASK = {0: [Mask(TRUTHS[0])]}


@pytest.fixture
def relayed(server):
    with Relay(server.port) as relay, Client(relay.url, key="a") as client:
        yield relay, client.sessions


def test_objects_are_added_corrected_absent_and_removed(client, deaott):
    marks = {
        1: [Mask(TRUTHS[1])],
        3: [Mask(TRUTHS[3] == 1, id=300)],
        4: [Mask(encoded(TRUTHS[4]))],
        5: [Absent(1)],
        7: [Remove(2)],
    }
    session = client.sessions.create()
    with client.sessions.play(session.id, FRAMES, marks) as stream:
        results = list(stream)
    labels = {1: TRUTHS[1], 3: (TRUTHS[3] == 1) * 300, 4: TRUTHS[4]}
    assert_same(results, tracked(deaott, labels=labels, absent={5: [1]}, remove={7: 2}))
    assert results[0].labels().shape == (48, 64)
    assert (stream.dropped, stream.lost) == (0, [])
    assert client.sessions.get(session.id).objects == [1, 300]


def test_a_snapshot_continues_here_or_in_another_session(client, deaott, tmp_path):
    sessions, steps = client.sessions, tracked(deaott)
    first, second = sessions.create(), sessions.create()
    assert len(list(sessions.play(first.id, PNGS[:4], FIRST_MASK))) == 4
    snapshot = sessions.save(first.id, tmp_path / "saved.safetensors")
    assert (aot.Tracker.load(deaott, snapshot).step(FRAMES[4]).labels == steps[4].labels).all()
    assert sessions.load(second.id, snapshot).next_frame == 4
    assert_same(list(sessions.play(second.id, PNGS, FIRST_MASK)), steps, range(4, 10))


def test_every_page_of_a_list_is_read(server):
    with Client(server.url, key="b") as bob:
        made = [bob.sessions.create(max_size=32).id for _ in range(52)]
        assert [session.id for session in bob.sessions.list()] == made[::-1]
        for session_id in made:
            bob.sessions.delete(session_id)
        assert list(bob.sessions.list()) == []


def test_a_refusal_names_its_frame_and_the_stream_goes_on(client):
    frames = [PNGS[0], b"no picture", PNGS[1], PNGS[2]]
    with client.sessions.play(client.sessions.create().id, frames, FIRST_MASK | {2: [Absent(9)]}) as stream:
        assert next(stream).frame == 0
        for frame, words in [(1, "not a picture"), (2, "Object 9")]:
            with pytest.raises(ServiceError, match=words) as caught:
                next(stream)
            assert (caught.value.status, caught.value.frame) == (422, frame)
        assert [result.frame for result in stream] == [2, 3]
        assert stream.lost == []


def test_a_frame_past_the_limit_or_a_failing_source_ends_the_stream(client):
    def failing():
        yield from PNGS[:2]
        raise OSError("unplugged")

    stream = client.sessions.live(client.sessions.create().id, failing(), FIRST_MASK)
    assert [next(stream).frame, next(stream).frame] == [0, 1]
    with pytest.raises(OSError, match="unplugged"):
        next(stream)
    with pytest.raises(ServiceError, match="past the server's limit"):
        next(client.sessions.play(client.sessions.create().id, [bytes(1_000_001)]))


def test_latest_drops_stale_frames_but_not_the_last(client):
    with client.sessions.live(client.sessions.create("latest").id, PNGS * 20, FIRST_MASK) as stream:
        results = list(stream)
    assert (results[0].frame, results[-1].frame) == (0, 199)
    assert stream.dropped == 200 - len(results) > 0


def test_marks_made_while_streaming_go_with_the_next_frame_or_their_own_picture(client, deaott):
    camera = Queue()
    with client.sessions.live(client.sessions.create().id, iter(camera.get, None)) as stream:
        stream.mark(Mask(TRUTHS[0]))
        results = []
        for png in PNGS[:2]:
            camera.put(png)
            results.append(next(stream))
        stream.mark(Mask(TRUTHS[0] == 1, id=1), picture=PNGS[0])
        camera.put(None)
        results += stream
    assert_same(results, tracked(deaott, [*FRAMES[:2], FRAMES[0]], {0: TRUTHS[0], 2: TRUTHS[0] == 1}))


def test_a_broken_socket_costs_only_the_answers_in_flight(relayed, deaott):
    relay, sessions = relayed
    relay.break_at_answer = b'"frame": 4,'
    with sessions.play(sessions.create().id, PNGS, FIRST_MASK) as stream:
        results = list(stream)
    assert 4 in stream.lost and len(stream.lost) <= 3
    assert_same(results, tracked(deaott), sorted(set(range(10)) - set(stream.lost)))


def test_a_camera_sends_a_marked_frame_again_and_a_removal_only_once(relayed, deaott):
    relay, sessions = relayed
    session, camera = sessions.create(), Queue()
    with sessions.live(session.id, iter(camera.get, None), FIRST_MASK) as stream:
        camera.put(PNGS[0])
        results = [next(stream)]
        # As if the removal had arrived, and the socket had broken before its frame.
        relay.break_at_size = len(PNGS[1]) // 2
        stream._socket.send('{"type": "remove", "id": 2}')
        wait_for(lambda: sessions.get(session.id).objects == [1])
        stream.mark(Remove(2), Absent(1))
        for png in [PNGS[1], None]:
            camera.put(png)
        results += stream
    assert relay.break_at_size is None
    assert_same(results, tracked(deaott, FRAMES[:2], absent={1: [1]}, remove={1: 2}))


def test_after_a_crash_a_recording_goes_back_and_a_camera_goes_on(server, client, deaott):
    sessions, starts, crashed = client.sessions, [], Event()

    def recording(start):
        starts.append(start)
        yield from PNGS[start:6]
        crashed.wait(PATIENCE)
        yield from PNGS[6:]

    camera, camera_session = Queue(), sessions.create()
    with (
        sessions.play(sessions.create().id, recording, FIRST_MASK | {7: [Absent(1)]}) as played,
        sessions.live(camera_session.id, iter(camera.get, None), FIRST_MASK) as live,
    ):
        for png in PNGS[:3]:
            camera.put(png)
        results, seen = list(itertools.islice(played, 6)), list(itertools.islice(live, 3))
        server.kill()
        crashed.set()
        server.start(wait=False)
        results += played
        camera.put(PNGS[3])
        seen.append(next(live))
        for png in [PNGS[4], None]:
            camera.put(png)
        seen += live

    assert starts == [0, 1]  # the snapshot is of the frame with the mask
    assert_same(results, tracked(deaott, absent={7: [1]}))
    assert sorted([result.frame for result in seen] + live.lost) == list(range(5))
    assert [record.id for record in seen[-1].objects] == [1, 2]
    assert sessions.get(camera_session.id).next_frame < 5


def test_a_recording_goes_back_when_the_server_asks_it_to(client, deaott, tmp_path):
    """A worker's death closes the socket as an uploaded snapshot does."""
    sessions, session = client.sessions, client.sessions.create()
    results = list(sessions.play(session.id, PNGS[:2], FIRST_MASK))
    snapshot = sessions.save(session.id, tmp_path / "saved.safetensors")
    with sessions.play(session.id, PNGS, {3: [Remove(2)]}) as stream:
        results += itertools.islice(stream, 3)
        sessions.load(session.id, snapshot)
        results += stream
    assert_same(results, tracked(deaott, remove={3: 2}))


def test_a_takeover_a_deletion_or_spent_patience_ends_the_stream(server, client):
    sessions = client.sessions
    session = sessions.create()
    first, second = (sessions.live(session.id, iter(Queue().get, None)) for _ in range(2))
    sessions.delete(session.id)
    for stream, status in [(first, 409), (second, 404)]:
        with pytest.raises(ServiceError) as caught:
            next(stream)
        assert (caught.value.status, caught.value.frame, list(stream)) == (status, None, [])
    with pytest.raises(ServiceError, match="no such session"):
        sessions.play(session.id, PNGS)

    with Relay(server.port) as relay:
        hasty = Client(relay.url, key="a", patience=0.2)
        stream = hasty.sessions.play(hasty.sessions.create().id, PNGS)
    relay.break_at_answer = b"result"
    with hasty, pytest.raises(ServiceError, match="No answer from"):
        next(stream)
