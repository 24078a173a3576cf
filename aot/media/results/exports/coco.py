"""COCO's JSON, which lists masks by picture, and YouTube-VIS's, which lists them by object."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path
from typing import Any

from aot.media.masks import rle
from aot.media.results.exports.naming import class_names, image_name
from aot.media.results.json_stream import write_json
from aot.media.results.stored import StoredResult

Entry = dict[str, Any]

_VIDEO_ID = 1


def write_coco(result: StoredResult, path: Path) -> None:
    height, width = result.info.size
    category_of, header = _header(result)
    annotation_ids = count(1)  # COCO's scorer takes an id of 0 for "no match"
    images = (
        {
            "id": frame.index + 1,
            "file_name": image_name(frame),
            "width": width,
            "height": height,
            "frame_id": frame.index,
        }
        for frame in result.frames()
    )
    annotations = (
        {
            "id": next(annotation_ids),
            "image_id": frame.index + 1,
            "category_id": category_of[record.id],
            "segmentation": frame.coco_rle(record.id),
            "area": record.area,
            "bbox": record.box,
            "iscrowd": 0,
            "score": record.score,
            "attributes": {"track_id": record.id},  # where CVAT and Datumaro look for it
        }
        for frame in result.frames()
        for record in frame.visible
    )
    write_json({**header, "images": images, "annotations": annotations}, path)


def write_ytvis(result: StoredResult, path: Path) -> None:
    size = result.info.size
    category_of, header = _header(result)
    # A nameless database is a temporary file. It turns frame order into object order outside memory.
    with closing(sqlite3.connect("")) as spool:
        spool.execute(
            "CREATE TABLE seen (object, position, counts, area, box, score, PRIMARY KEY (object, position))"
        )
        file_names: list[str] = []
        for position, frame in enumerate(result.frames()):
            file_names.append(image_name(frame))
            rows = [
                (r.id, position, frame.masks[r.id], r.area, json.dumps(r.box), r.score) for r in frame.visible
            ]
            spool.executemany("INSERT INTO seen VALUES (?, ?, ?, ?, ?, ?)", rows)

        def column(name: str, object_id: int) -> Iterator[Any]:
            """A value for each frame, None where the object is not seen."""
            for position in range(len(file_names)):
                row = spool.execute(
                    f"SELECT {name} FROM seen WHERE object = ? AND position = ?", (object_id, position)
                ).fetchone()
                yield row and row[0]

        def plain_rle(counts: str) -> Entry:
            """Uncompressed, as in the data set's own files, which some of its readers count on."""
            return {"size": size, "counts": rle.runs_of(counts, size).tolist()}

        shape = {"width": size.width, "height": size.height, "length": len(file_names)}
        annotations = (
            {
                "id": object_id,
                "video_id": _VIDEO_ID,
                "category_id": category_of[object_id],
                **shape,
                "iscrowd": 0,
                "score": score,
                "segmentations": (counts and plain_rle(counts) for counts in column("counts", object_id)),
                "areas": column("area", object_id),
                "bboxes": (box and json.loads(box) for box in column("box", object_id)),
            }
            for object_id, score in spool.execute(
                "SELECT object, avg(score) FROM seen GROUP BY object"
            ).fetchall()
        )
        folder = Path(result.info.source_name).stem or "video"
        video = {"id": _VIDEO_ID, **shape, "file_names": [f"{folder}/{name}" for name in file_names]}
        write_json({**header, "videos": [video], "annotations": annotations}, path)


def _header(result: StoredResult) -> tuple[dict[int, int], Entry]:
    """Each object's category id, and the fields that both formats begin with."""
    classes = class_names(result)
    ids = {name: number for number, name in enumerate(dict.fromkeys(classes.values()), 1)}
    header = {
        "info": {"description": f"{result.info.source_name}, labelled by the model {result.info.model}"},
        "licenses": [],
        "categories": [{"id": number, "name": name, "supercategory": ""} for name, number in ids.items()],
    }
    return {object_id: ids[name] for object_id, name in classes.items()}, header
