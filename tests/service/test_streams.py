import io

import numpy as np
import pytest
from websockets.exceptions import InvalidStatus

import aot
from tests.media.clips import encoded
from tests.service.server import wait_for
from tests.service.work import (
    MASK,
    close_code,
    expected,
    images,
    labels_of,
    metric,
    new_session,
    ok,
    receive,
    refused,
    same,
    say,
    send_mask,
    square,
    stream,
)


def test_a_stream_gives_the_masks_of_a_plain_tracker(server, http, deaott):
    session, masks = new_session(http, long_term_gap=2), {2: MASK, 5: square(7)}
    with server.connect(session) as socket:
        assert receive(socket) == {"type": "ready", "next_frame": 0}
        assert not any(labels.any() for labels in stream(socket, 0, 2).values())
        made = stream(socket, 2, 7, masks)
        say(socket, type="absent", id=1, unknown_field=1)
        made |= stream(socket, 7, 9)
        say(socket, type="remove", id=2)
        made |= stream(socket, 9, 11)
        shown = ok(http.get(f"/v1/sessions/{session}"))
    wanted = expected(deaott, 11, masks, absent={7: [1]}, remove={9: [2]}, long_term_gap=2)
    assert same(made, {index: wanted[index] for index in range(2, 11)})
    assert (shown["frame_count"], shown["objects"], shown["connected"]) == (11, [1, 7], True)
    assert shown["bank_bytes"] > 0
    assert ok(http.get("/v1/sessions?limit=1"))["sessions"][0]["id"] == session


def test_marks_add_up(server, http):
    with server.connect(new_session(http)) as socket:
        receive(socket)
        send_mask(socket, square(1), id=8)
        send_mask(socket, square(1, top=10), id=3)
        assert np.array_equal(stream(socket, 0, 1)[0], np.where(square(1, top=10), 3, square(8)))


BAD_TEXTS = [
    "not json",
    "[" * 5000,
    '{"type": "dance"}',
    '{"type": "mask"}',
    '{"type": "mask", "png": "a"}',
    '{"type": "mask", "png": "anVuaw=="}',
    '{"type": "absent", "id": 9}',
    '{"type": "remove", "id": 9}',
    '{"type": "remove", "id": 0}',
    '{"type": "select", "id": 1, "points": [[NaN, 1]]}',
    '{"type": "select", "id": 1, "points": [[1, 1]]}',
]


def test_bad_messages_get_errors_and_cost_the_session_nothing(server, http, deaott):
    frames = images(2)
    with server.connect(new_session(http)) as socket:
        receive(socket)
        for text in BAD_TEXTS:
            socket.send(text)
            answer = receive(socket)
            assert (answer["type"], answer["frame"], answer["status"] // 100) == ("error", None, 4), text

        def answer_to(data):
            socket.send(data)
            answer = receive(socket)
            return answer["type"], answer["frame"], answer.get("detail") or labels_of(answer)

        send_mask(socket, MASK[:, :20].copy())
        assert "another shape" in answer_to(encoded(frames[0]))[2]
        send_mask(socket, MASK)
        assert answer_to(b"")[:2] == ("error", 1)
        first = answer_to(encoded(frames[0]))
        assert "first was 96×64" in answer_to(encoded(frames[0][:30]))[2]
        second = answer_to(encoded(frames[1]))
    assert (first[:2], second[:2]) == (("result", 2), ("result", 4))
    assert same({0: first[2], 1: second[2]}, expected(deaott, 2, {0: MASK}))


@pytest.mark.parametrize("policy", ["every", "latest"])
def test_a_burst_gets_one_answer_a_frame_in_order(server, http, policy):
    frames, drops = [encoded(image) for image in images(40)], metric(http, "aot_dropped_frames_total")
    with server.connect(new_session(http, policy=policy), max_queue=None) as socket:
        receive(socket)
        for index, frame in enumerate(frames):
            if index in (0, 20):
                send_mask(socket, MASK)
            socket.send(frame)
        answers = [receive(socket) for _ in frames]
    assert [answer["frame"] for answer in answers] == list(range(40))
    dropped = {answer["frame"] for answer in answers if answer["type"] != "result"}
    assert bool(dropped) == (policy == "latest")
    assert not dropped & {0, 20, 39}
    assert metric(http, "aot_dropped_frames_total") - drops == len(dropped)


def test_a_socket_that_breaks_with_frames_in_flight_loses_no_state(server, http, deaott):
    session = new_session(http)
    with server.connect(session) as socket:
        receive(socket)
        stream(socket, 0, 2, {0: MASK})
        for image in images(12)[2:]:
            socket.send(encoded(image))
        receive(socket)
        socket.close_socket()
    with server.connect(session) as socket:
        start = receive(socket)["next_frame"]
        made = stream(socket, start, 15)
    assert 3 <= start <= 12
    assert same(made, dict(list(expected(deaott, 15, {0: MASK}).items())[start:]))


def test_a_second_socket_takes_over_and_deleting_closes_it(server, http):
    session = new_session(http)
    with server.connect(session) as first:
        receive(first)
        stream(first, 0, 2, {0: MASK})
        with server.connect(session) as second:
            assert receive(second)["next_frame"] == 2
            assert close_code(first) == 4409
            stream(second, 2, 3)
            ok(http.delete(f"/v1/sessions/{session}"), 204)
            assert close_code(second) == 4404
    assert not list(server.data_dir.rglob(session))
    with pytest.raises(InvalidStatus, match="404"), server.connect(session):
        pass


def test_a_reader_that_stalls_holds_up_nobody_else(server, http):
    stalled = new_session(http, policy="latest")
    with server.connect(stalled, max_queue=1, close_timeout=0) as deaf:
        for _ in range(300):
            deaf.send(encoded(images(1)[0]))
        with server.connect(new_session(http)) as other:
            receive(other)
            assert np.array_equal(stream(other, 0, 2, {0: MASK})[0], MASK)
        wait_for(lambda: ok(http.get(f"/v1/sessions/{stalled}"))["next_frame"] == 300)
        with server.connect(stalled) as second:
            assert receive(second)["next_frame"] == 300


def test_a_snapshot_goes_on_in_python_and_in_another_session(server, http, deaott):
    session, wanted = new_session(http, long_term_gap=2), expected(deaott, 8, {0: MASK}, long_term_gap=2)
    refused(http.get(f"/v1/sessions/{session}/snapshot"), 409)
    with server.connect(session) as socket:
        receive(socket)
        stream(socket, 0, 5, {0: MASK})
    snapshot = http.get(f"/v1/sessions/{session}/snapshot").content
    assert np.array_equal(aot.Tracker.load(deaott, io.BytesIO(snapshot)).step(images(6)[5]).labels, wanted[5])

    other = new_session(http)
    with server.connect(other) as socket:
        receive(socket)
        shown = ok(http.put(f"/v1/sessions/{other}/snapshot", content=snapshot))
        assert close_code(socket) == 1012
    assert (shown["next_frame"], shown["objects"], shown["options"]["long_term_gap"]) == (5, [1, 2], 2)

    unbounded = io.BytesIO()
    aot.Tracker(deaott, max_memory_frames=None).save(unbounded)
    other_weights = snapshot.replace(deaott.weights_hash.encode(), b"0" * len(deaott.weights_hash))
    not_finite = snapshot[:-2] + np.float16("nan").tobytes()
    for bad, words in [
        (b"", "not a tracker's snapshot"),
        (snapshot[:-10], "damaged"),
        (not_finite, "not finite"),
        (other_weights, "weights"),
        (unbounded.getvalue(), "unbounded"),
    ]:
        refused(http.put(f"/v1/sessions/{other}/snapshot", content=bad), 422, words)
    with server.connect(other) as socket:
        receive(socket)
        assert same(stream(socket, 5, 8), {index: wanted[index] for index in (5, 6, 7)})
