"""Footage and masks whose content is known by construction."""

import io
from fractions import Fraction

import av
import cv2
import numpy as np
import PIL.Image

RED, GREEN, BLUE, YELLOW = (220, 30, 30), (30, 200, 30), (30, 30, 220), (230, 220, 40)


def numbered_frame(number, height=48, width=64):
    """Red top left, green top right, and the number in eight black or white bars along the bottom."""
    image = np.empty((height, width, 3), np.uint8)
    image[: height // 2, : width // 2] = RED
    image[: height // 2, width // 2 :] = GREEN
    image[height // 2 :] = 255 * ((number >> (np.arange(width) * 8 // width)) & 1)[:, None]
    return image


def number_on(image):
    height, width, _ = image.shape
    bars = image[3 * height // 4, (2 * np.arange(8) + 1) * width // 16, 1] > 127
    return int((bars << np.arange(8)).sum())


def numbered_frames(count, height=48, width=64):
    return [numbered_frame(number, height, width) for number in range(count)]


def write_video(
    path,
    images,
    codec="libx264",
    pix_fmt="yuv420p",
    *,
    rate=10,
    times=None,
    options=None,
    set_up=None,
    **opening,
):
    """`times` are in milliseconds. `set_up(container, stream)` runs before the first frame is written."""
    quiet = {"x265-params": "log-level=none:pools=none"} if codec == "libx265" else {}
    with av.open(str(path) if hasattr(path, "suffix") else path, "w", **opening) as container:
        stream = container.add_stream(codec, rate, quiet | (options or {}))
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        stream.codec_context.pix_fmt = pix_fmt
        stream.codec_context.thread_count = 1
        if times:
            stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        if set_up:
            set_up(container, stream)
        for index, image in enumerate(images):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts, frame.time_base = (
                (times[index], Fraction(1, 1000)) if times else (index, Fraction(1, rate))
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def write_frames(folder, images, names=None):
    folder.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(images):
        PIL.Image.fromarray(image).save(folder / (names[index] if names else f"{index:05d}.png"))
    return folder


def encoded(picture, format="PNG", **options):
    buffer = io.BytesIO()
    (PIL.Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture).save(
        buffer, format, **options
    )
    return buffer.getvalue()


def exif_orientation(value):
    exif = PIL.Image.Exif()
    exif[0x0112] = value
    return exif


def moving_discs(count, height=96, width=128):
    """Frames in which a red disc (id 1) moves right and a blue one (id 2) left, with their labels."""
    ground = np.random.default_rng(0).integers(90, 160, (height // 8, width // 8, 3), np.uint8)
    ground = cv2.resize(ground, (width, height), interpolation=cv2.INTER_CUBIC)
    images, truths = [], []
    for index in range(count):
        labels = np.zeros((height, width), np.uint8)
        cv2.circle(labels, (width // 4 + 3 * index, height // 4 + 2), height // 6, 1, -1)
        cv2.circle(labels, (3 * width // 4 - 3 * index, 3 * height // 4 - 2), height // 6, 2, -1)
        image = ground.copy()
        image[labels == 1], image[labels == 2] = RED, BLUE
        images.append(image)
        truths.append(labels)
    return images, truths


def iou(first, second):
    return (first & second).sum() / (first | second).sum()
