"""An archive in the form "CVAT for images 1.1": annotations.xml, and the frames under images/."""

import re
from collections.abc import Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring
from zipfile import ZipFile

import PIL.Image

from aot.media.masks import rle
from aot.media.masks.png import hex_colour_of
from aot.media.results.exports.naming import class_names, image_name
from aot.media.results.frame import FrameResult
from aot.media.results.stored import StoredResult, pictured_frames
from aot.types import Size

_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def write_cvat(result: StoredResult, path: Path) -> None:
    video = result.video()
    labels = {object_id: _text(name) for object_id, name in class_names(result).items()}
    with ZipFile(path, "w") as archive:
        # CVAT needs the frames to make a task of the archive, and Datumaro to read it at all.
        for picture, frame in pictured_frames(result, video):
            with archive.open(f"images/{image_name(frame)}", "w") as file:
                PIL.Image.fromarray(picture.image).save(file, "JPEG", quality=95)
        with archive.open("annotations.xml", "w", force_zip64=True) as file:
            file.write(b'<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<version>1.1</version>\n')
            file.write(_line(_meta(result.info.source_name, labels)))
            for frame in result.frames():
                file.write(_line(_image(frame, labels)))
            file.write(b"</annotations>\n")


def _meta(task_name: str, labels: Mapping[int, str]) -> Element:
    meta = Element("meta")
    task = SubElement(meta, "task")
    SubElement(task, "name").text = _text(task_name)
    SubElement(task, "mode").text = "annotation"
    listed = SubElement(task, "labels")
    for name, object_id in {name: object_id for object_id, name in labels.items()}.items():
        label = SubElement(listed, "label")
        SubElement(label, "name").text = name
        SubElement(label, "color").text = hex_colour_of(object_id)
        SubElement(label, "type").text = "any"
        SubElement(label, "attributes")
    return meta


def _image(frame: FrameResult, labels: Mapping[int, str]) -> Element:
    size = frame.size
    image = _element(
        "image", id=frame.index, name=_text(image_name(frame)), width=size.width, height=size.height
    )
    for record in frame.visible:
        assert record.box
        left, top, width, height = record.box
        inside = rle.decode(frame.masks[record.id], size)[top : top + height, left : left + width]
        # CVAT's runs go along the rows of the box, which are the columns of its transpose.
        runs = rle.runs_of(rle.encode(inside.T, [1])[1], Size(width, height))
        shape = _element(
            "mask",
            label=labels[record.id],
            source="auto",
            occluded=0,
            rle=", ".join(map(str, runs.tolist())),
            left=left,
            top=top,
            width=width,
            height=height,
            z_order=0,
            group_id=record.id,
        )
        image.append(shape)
    return image


def _element(tag: str, **attributes: object) -> Element:
    return Element(tag, {key: str(value) for key, value in attributes.items()})


def _line(element: Element) -> bytes:
    return tostring(element, encoding="unicode").encode() + b"\n"


def _text(text: str) -> str:
    """XML has no way to write most control characters, escaped or not."""
    return _NOT_IN_XML.sub("\ufffd", text)
