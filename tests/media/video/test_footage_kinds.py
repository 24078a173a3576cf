"""Ordinary footage that is easy to misread, and the rules by which stored work goes on."""

import struct
from fractions import Fraction

import av
import numpy as np
import PIL.Image
import pytest

from aot import InputError
from aot.media import open_video
from tests.media.clips import encoded, number_on, numbered_frames, write_frames, write_video


def numbers(video):
    return [number_on(frame.image) for frame in video.frames()]


@pytest.mark.parametrize(
    ("low", "high", "dtype"), [(0, 4095, np.uint16), (100, 600, np.uint16), (20.5, 37.2, np.float32)]
)
def test_deep_frames_get_one_scale_for_the_clip_and_a_notice(tmp_path, low, high, dtype):
    ramp = np.tile(np.linspace(low, high, 512), (8, 1))
    frames = [np.minimum(ramp, (low + high) / 2).astype(dtype), ramp.astype(dtype)]
    video = open_video(write_frames(tmp_path, frames, ["0.tif", "1.tif"]))
    dim, bright = (frame.image[4, :, 0] for frame in video.frames())
    assert len(np.unique(bright)) > 240 and (dim[:250] == bright[:250]).all() and dim.max() < 130
    assert "in every frame alike" in video.warnings[0]


@pytest.mark.parametrize(
    "names",
    [
        ["1.0", "1.05", "1.1", "1.15", "10.0"],
        ["t=-0.5", "t=0.0", "t=5e-05", "t=0.25", "t=0.5"],
        ["shot 11.59.58 AM", "shot 12.00.01 PM", "shot 1.00.00 PM"],
        ["30-12-2025_23h", "31-12-2025_09h", "01-01-2026_00h"],
    ],
    ids=lambda names: names[0],
)
def test_frames_named_by_time_come_in_time_order(tmp_path, names):
    write_frames(tmp_path, numbered_frames(len(names)), [f"{name}.png" for name in names])
    assert numbers(open_video(tmp_path)) == list(range(len(names)))


@pytest.mark.parametrize("name", ["stack.tif", "loop.webp", "moving.png"])
def test_a_stack_in_one_file_gives_every_frame(tmp_path, name):
    first, *others = map(PIL.Image.fromarray, numbered_frames(5))
    first.save(tmp_path / name, save_all=True, append_images=others, duration=100)
    assert numbers(open_video(tmp_path / name)) == numbers(open_video(tmp_path)) == [0, 1, 2, 3, 4]
    assert number_on(open_video(tmp_path / name).frame(3).image) == 3


def test_raw_mjpeg_gives_every_frame(tmp_path):
    (tmp_path / "camera").write_bytes(b"".join(encoded(image, "JPEG") for image in numbered_frames(5)))
    assert numbers(open_video(tmp_path / "camera")) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(("shape", "width", "before"), [((1280, 1281), 854, 853), ((4, 3), 1139, 1139)])
def test_nearly_square_pixels_are_square_except_for_stored_work(tmp_path, shape, width, before):
    def set_up(_, stream):
        stream.codec_context.sample_aspect_ratio = Fraction(*shape)

    path = write_video(tmp_path / "a.mp4", numbered_frames(2, 480, 854), set_up=set_up)
    assert (open_video(path).size.width, open_video(path, reading=1).size.width) == (width, before)


def write_planes(path, size, values, pixel_format, **tags):
    """Two flat frames of these Y, U and V values."""
    with av.open(path, "w") as container:
        stream = container.add_stream("ffv1", 10)
        codec, (height, width) = stream.codec_context, size
        codec.height, codec.width, codec.pix_fmt = height, width, pixel_format
        frame = av.VideoFrame(width, height, pixel_format)
        for name, value in tags.items():
            setattr(codec, name, value), setattr(frame, name, value)
        for plane, value in zip(frame.planes, values, strict=True):
            dtype = np.dtype("<u2" if "10" in pixel_format else "u1")
            plane.update(np.full(plane.buffer_size // dtype.itemsize, value, dtype))
        for frame.pts in (0, 1):
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def planes_of(rgb, red, blue, scale):
    luma = np.dot(rgb, (red, 1 - red - blue, blue))
    chroma = (rgb[2] - luma) / (2 - 2 * blue), (rgb[0] - luma) / (2 - 2 * red)
    return [round(scale * value) for value in (16 + 219 * luma, *(128 + 224 * part for part in chroma))]


@pytest.mark.parametrize(("size", "weights"), [((720, 1280), (0.2126, 0.0722)), ((480, 640), (0.299, 0.114))])
def test_untagged_footage_has_the_colours_that_players_take(tmp_path, size, weights):
    green = np.array([32, 192, 64])
    path = write_planes(tmp_path / "a.mkv", size, planes_of(green / 255, *weights, 1), "yuv420p")
    errors = [np.abs(open_video(path, reading=n).frame(0).image[5, 5] - green).max() for n in (2, 1)]
    assert errors[0] <= 3 and (errors[1] > 10) == (size[0] == 720)


@pytest.mark.parametrize(
    ("curve", "signal"), [(18, (0.43, 0.60, 0.35)), (16, (0.40, 0.50, 0.35))], ids=["HLG", "PQ"]
)
def test_hdr_keeps_its_saturation_except_for_stored_work(tmp_path, curve, signal):
    planes = planes_of(np.array(signal), 0.2627, 0.0593, 4)
    path = write_planes(
        tmp_path / "a.mkv",
        (64, 64),
        planes,
        "yuv420p10le",
        colorspace=9,
        color_primaries=9,
        color_trc=curve,
        color_range=1,
    )
    now, before = (open_video(path, reading=n).frame(0).image[5, 5] for n in (2, 1))
    assert np.ptp(now) > 4 / 3 * np.ptp(before) and now.argmax() == 1


def test_frames_that_an_edit_list_hides_are_not_counted(tmp_path):
    path = write_video(
        tmp_path / "a.mp4", numbered_frames(10), times=[100 * n - 300 for n in range(10)], options={"bf": "0"}
    )
    video = open_video(path)
    assert (numbers(video), video.count(), video.frame(0).time) == (list(range(3, 10)), 7, 0)


def test_a_clap_box_crops_the_picture(tmp_path):
    data = bytearray(write_video(tmp_path / "a.mov", numbered_frames(2)).read_bytes())
    clap = struct.pack(">I4s8I", 40, b"clap", 56, 1, 40, 1, 0, 1, 0, 1)
    place = 0
    for name in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"):
        place = data.rindex(name) if name == b"moov" else data.index(name, place)
        struct.pack_into(">I", data, place - 4, struct.unpack_from(">I", data, place - 4)[0] + len(clap))
    place = data.index(b"avcC", place) - 4
    (tmp_path / "a.mov").write_bytes(data[:place] + clap + data[place:])
    cropped, whole = (open_video(tmp_path / "a.mov", reading=n).frame(1).image for n in (2, 1))
    np.testing.assert_array_equal(cropped, whole[4:44, 4:60])


def test_pictures_that_are_no_footage_are_refused_by_their_type(tmp_path):
    PIL.Image.new("RGB", (64, 48), "red").save(tmp_path / "photo.avif")
    with pytest.raises(InputError, match="AVIF"):
        open_video(tmp_path / "photo.avif")
    (tmp_path / "render").mkdir()
    for index in range(2):
        (tmp_path / f"render/{index}.exr").write_bytes(b"v/1\x01" + bytes(64))
    with pytest.raises(InputError, match=r"(?i)exr"):
        open_video(tmp_path / "render")


def test_a_url_is_told_what_is_taken_and_not_repeated():
    with pytest.raises(InputError, match="must be on this machine") as refusal:
        open_video("https://example.invalid/clip.mp4?signature=secret")
    assert "secret" not in str(refusal.value)
