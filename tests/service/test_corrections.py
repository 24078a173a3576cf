import json

import numpy as np

from tests.media.clips import encoded
from tests.service.work import (
    MASK,
    SIZE,
    expected,
    finish,
    labels_of,
    masks_of,
    metric,
    ok,
    png,
    reach,
    refused,
    retrack,
    same,
    square,
    submit,
)


def tracked(http, count, masks):
    job = submit(http, count, masks)
    finish(http, job)
    return job


def test_a_correction_replays_from_a_snapshot_and_equals_a_new_job(server, http, deaott):
    job = tracked(http, 40, {0: MASK})
    assert 1 <= len(list(server.data_dir.glob(f"*/{job.split('/')[-1]}/snapshots/*"))) <= 4
    ok(http.put(f"{job}/labels/36", content=png(square(1))))
    assert ok(http.get(job))["stale_from"] == 36

    steps = metric(http, "aot_frames_total")
    done = retrack(http, job)
    assert metric(http, "aot_frames_total") - steps < 30
    assert (done["revision"], done["stale_from"], done["progress"]["done"]) == (2, None, 4)
    assert same(masks_of(http, job), expected(deaott, 40, {0: MASK, 36: square(1)}))
    assert ok(http.get(f"{job}/result.json"))["prompted_frames"] == [0, 36]


def test_masks_outside_the_range_stay_and_outdated_snapshots_are_not_used(http, deaott):
    job = tracked(http, 24, {0: MASK})
    old, new = masks_of(http, job), expected(deaott, 24, {0: MASK, 3: square(5)})
    ok(http.put(f"{job}/labels/3", content=png(square(5))))

    assert retrack(http, job, end=6)["stale_from"] == 7
    assert same(masks_of(http, job), old | {index: new[index] for index in range(3, 7)})
    assert retrack(http, job, start=22)["stale_from"] == 7
    assert same(masks_of(http, job, start=22), {index: new[index] for index in (22, 23)})
    assert retrack(http, job)["stale_from"] is None
    assert same(masks_of(http, job), new)
    refused(http.post(f"{job}/track", json={"start": 5, "end": 4}), 422)
    refused(http.post(f"{job}/track", json={"start": 24}), 404, "0 to 23")


def test_a_damaged_snapshot_costs_only_a_longer_replay(server, http, deaott):
    job = tracked(http, 10, {0: MASK})
    snapshots = list(server.data_dir.glob(f"*/{job.split('/')[-1]}/snapshots/*"))
    assert snapshots
    for path in snapshots:
        path.write_bytes(path.read_bytes()[:-100])
    retrack(http, job, start=9)
    assert same(masks_of(http, job), expected(deaott, 10, {0: MASK}))


def test_the_old_revision_is_served_until_the_new_one_ends(http):
    job = submit(http, 300, {0: MASK})
    reach(http, job, 4)
    ok(http.post(f"{job}/cancel"))
    old, old_file = masks_of(http, job), ok(http.get(f"{job}/result.json"))
    ok(http.put(f"{job}/labels/1", content=png(square(7))))
    ok(http.post(f"{job}/track"), 202)
    reach(http, job, 2)

    assert same(masks_of(http, job), old)
    assert ok(http.get(f"{job}/result.json")) == old_file | {"stale": [[1, 299]]}
    latest = masks_of(http, job, latest=True)
    assert np.array_equal(latest[0], old[0])
    assert np.array_equal(latest[1] == 7, square(7) == 7)
    assert ok(http.post(f"{job}/cancel"))["revision"] == 2
    assert np.array_equal(masks_of(http, job)[1], latest[1])
    assert ok(http.get(f"{job}/result.json")) != old_file


def test_objects_are_marked_absent_and_removed(http, deaott):
    job = tracked(http, 10, {2: MASK})
    ok(http.patch(f"{job}/objects/1", json={"absent": [3, 9]}))
    ok(http.patch(f"{job}/objects/1", json={"absent": [1, 4]}))
    ok(http.delete(f"{job}/objects/2?start=6"), 204)
    listed = [
        (one["frame"], one["absent"], one["removed"]) for one in ok(http.get(f"{job}/labels"))["labels"]
    ]
    assert listed == [(1, [1], []), (2, [], []), (4, [1], []), (6, [], [2])]
    retrack(http, job, start=0)
    assert same(
        masks_of(http, job), expected(deaott, 10, {2: MASK}, absent={1: [1], 4: [1]}, remove={6: [2]})
    )

    ok(http.delete(f"{job}/objects/1"), 204)
    ok(http.delete(f"{job}/labels/6?object=2"), 204)
    assert [one["id"] for one in retrack(http, job)["objects"]] == [2]
    assert same(masks_of(http, job), expected(deaott, 10, {2: MASK * (MASK == 2)}))
    refused(http.delete(f"{job}/objects/1"), 404, "no object 1")


def test_labels_are_put_an_object_at_a_time_and_read_back(http):
    job = submit(http, 3)
    ok(http.put(f"{job}/labels/1?object=300", content=encoded(square(255))))
    answer = ok(
        http.put(f"{job}/labels/1?object=4", content=png(square(1, top=10).repeat(2, 0).repeat(2, 1)))
    )
    assert "scaled" in answer["notices"][0]
    wanted = np.where(square(1, top=10), 4, square(1) * np.uint16(300))
    assert np.array_equal(labels_of(ok(http.get(f"{job}/labels/1"))), wanted)

    refused(http.put(f"{job}/labels/1", content=b"junk"), 422)
    refused(http.put(f"{job}/labels/3", content=png(MASK)), 404, "no frame 3")
    assert np.array_equal(labels_of(ok(http.get(f"{job}/labels/1"))), wanted)
    assert np.array_equal(labels_of(ok(http.put(f"{job}/labels/1", content=png(MASK)))), MASK)
    ok(http.delete(f"{job}/labels/1"), 204)
    refused(http.get(f"{job}/labels/1"), 404)
    assert ok(http.get(job))["objects"] == []


def test_a_colour_keeps_its_id_across_requests(http):
    red, green = np.array([250, 10, 10], np.uint8), np.array([10, 250, 10], np.uint8)
    job = submit(http, 3)
    first = ok(
        http.put(
            f"{job}/labels/0", content=encoded(square(1)[..., None] * red + square(1, 30)[..., None] * green)
        )
    )
    later = ok(http.put(f"{job}/labels/2", content=encoded(square(1, 30)[..., None] * green)))
    assert later["objects"] == first["objects"][1:]


def test_a_new_name_shows_in_files_already_made(http):
    job = tracked(http, 2, {0: MASK})
    for name in ("<img onerror=x> é", None):
        http.get(f"{job}/result.json")
        assert ok(http.patch(f"{job}/objects/2", json={"name": name}))["objects"][1]["name"] == name
        assert ok(http.get(f"{job}/result.json"))["objects"][1]["name"] == name


def test_names_come_from_a_json_mask_even_if_they_are_not_whole_unicode(http):
    shapes = [
        {"label": label, "shape_type": "rectangle", "points": [[left, 2], [left + 9, 20]]}
        for label, left in [("dog", 2), ("cat\ud83d", 30)]
    ]
    document = {"shapes": shapes, "imageHeight": SIZE.height, "imageWidth": SIZE.width}
    job = submit(http, 1)
    ok(http.put(f"{job}/labels/0", content=json.dumps(document)))
    assert sorted(one["name"][:3] for one in ok(http.get(job))["objects"]) == ["cat", "dog"]
