"""Draws an example clip: two fish and a turtle crossing a reef.

python examples/make_clip.py FOLDER

writes FOLDER/clip.mp4, its first mask FOLDER/mask.png, and every true mask under FOLDER/truth.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import av
import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

WIDTH, HEIGHT, FRAMES, FPS = 640, 360, 48, 24
PAN = 90  # pixels that the camera travels
SPRITE = 512  # an animal is drawn this large, facing right, and scaled down into the scene

Picture = NDArray[np.float32]
Colour = tuple[int, int, int]

rng = np.random.default_rng(7)
ys, xs = np.mgrid[-1 : 1 : SPRITE * 1j, -1 : 1 : SPRITE * 1j].astype(np.float32)


def noise(height: int, width: int, grain: float) -> Picture:
    coarse = rng.standard_normal((int(height / grain) + 2, int(width / grain) + 2), np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def mix(picture: Picture, colour: Colour | Picture, amount: Picture) -> Picture:
    return picture + (np.asarray(colour, np.float32) - picture) * np.clip(amount, 0, 1)[..., None]


def blob(points: Sequence[tuple[float, float]]) -> Picture:
    """A sprite's coverage by a polygon with its corners rounded off."""
    outline = np.array(points)
    for _ in range(4):
        step = np.roll(outline, -1, axis=0) - outline
        outline = np.stack([outline + step / 4, outline + 3 * step / 4], axis=1).reshape(-1, 2)
    canvas = np.zeros((SPRITE, SPRITE), np.uint8)
    cv2.fillPoly(canvas, [((outline + 1) * SPRITE / 2).astype(np.int32)], 255, cv2.LINE_AA)
    return canvas.astype(np.float32) / 255


def disc(x: float, y: float, radius: float) -> Picture:
    return (radius - np.hypot(xs - x, ys - y)) * SPRITE / 2


def sprite(parts: Sequence[tuple[Picture, Colour | Picture]], eye: tuple[float, float, float]) -> Picture:
    """RGBA, premultiplied, from (coverage, paint) parts: back to front, each rounded and lit from above."""
    picture = np.zeros((SPRITE, SPRITE, 3), np.float32)
    alpha = np.zeros((SPRITE, SPRITE), np.float32)
    for coverage, paint in parts:
        depth = cv2.distanceTransform((coverage > 0.5).astype(np.uint8), cv2.DIST_L2, 5)
        light = 0.62 + 0.42 * np.sqrt(depth / depth.max()) - 0.16 * ys + 0.025 * noise(SPRITE, SPRITE, 7)
        picture = mix(picture, np.asarray(paint, np.float32) * light[..., None], coverage)
        alpha += coverage * (1 - alpha)
    x, y, radius = eye
    picture = mix(picture, (245, 235, 200), disc(x, y, radius))
    picture = mix(picture, (12, 14, 24), disc(x + radius / 8, y, radius * 0.72))
    picture = mix(picture, (255, 255, 255), disc(x + radius / 3, y - radius / 3, radius / 4))
    return np.dstack([picture, alpha])


def flat(colour: Colour) -> Picture:
    return np.full((SPRITE, SPRITE, 3), colour, np.float32)


def fish(skin: Picture, fin: Colour, depth: float) -> Picture:
    rays = mix(flat(fin), (40, 25, 20), 0.13 + 0.13 * np.sin(46 * np.arctan2(ys, xs - 0.1)))
    body = [(0.98, 0.08), (0.7, -depth * 0.8), (0.1, -depth * 1.1), (-0.4, -0.2), (-0.66, -0.09)]
    body += [(x, -y) for x, y in body[:0:-1]]
    parts = [
        (blob([(-0.4, 0), (-0.75, -0.25), (-1, -0.45), (-0.88, 0), (-1, 0.45), (-0.75, 0.25)]), rays),
        (blob([(0.55, -0.2), (0.25, -depth - 0.2), (-0.45, -depth - 0.08), (-0.45, -0.05)]), rays),
        (blob([(0.3, 0.2), (0, depth + 0.18), (-0.45, depth + 0.02), (-0.4, 0.05)]), rays),
        (blob(body), skin),
        (blob([(0.46, 0.08), (0.08, 0), (0.02, 0.3), (0.3, 0.24)]), rays),
    ]
    return sprite(parts, (0.66, -0.07, 0.065))


def clownfish() -> Picture:
    wave = xs + 0.45 * ys**2 + 0.02 * np.sin(14 * ys)
    band = np.minimum.reduce([abs(wave - x) for x in (0.46, -0.04, -0.5)])
    skin = mix(
        mix(flat((255, 120, 24)), (24, 16, 16), (0.1 - band) * 90), (250, 250, 245), (0.07 - band) * 90
    )
    return fish(skin, (255, 140, 40), 0.42)


def angelfish() -> Picture:
    stripes = np.sin(40 * (ys + 0.25 * xs + 0.15 * xs**2))
    skin = mix(mix(flat((52, 50, 190)), (255, 220, 60), 4 * stripes - 1), (255, 214, 50), (xs - 0.5) * 14)
    return fish(skin, (255, 214, 50), 0.56)


def turtle() -> Picture:
    centres = np.array(
        [(x + y / 2, y) for x in np.arange(-1, 1, 0.3) for y in (-0.42, -0.16, 0.1)], np.float32
    )
    distances = np.sort(np.hypot(xs[..., None] - centres[:, 0], ys[..., None] - centres[:, 1]))
    seam = distances[..., 1] - distances[..., 0]
    shell = mix(mix(flat((120, 72, 36)), (205, 145, 60), seam * 4), (240, 215, 150), (0.022 - seam) * 90)
    skin = mix(flat((150, 185, 105)), (70, 105, 60), noise(SPRITE, SPRITE, 11) * 1.5 - 0.4)
    parts = [
        (
            blob(
                [
                    (0.3, -0.1),
                    (0.62, -0.14),
                    (0.8, -0.28),
                    (1, -0.14),
                    (0.98, 0.04),
                    (0.66, 0.08),
                    (0.3, 0.24),
                ]
            ),
            skin,
        ),
        (blob([(-0.35, 0.05), (-0.7, 0.05), (-1, 0.42), (-0.55, 0.34)]), skin),
        (blob([(0.62, 0), (0.3, 0.3), (-0.45, 0.3), (-0.75, 0.02)]), (232, 214, 160)),
        (blob([(0.68, 0.12), (0.4, -0.46), (-0.4, -0.5), (-0.9, 0.14), (-0.1, 0.18)]), shell),
        (blob([(0.5, 0.05), (0.46, 0.42), (0.1, 0.7), (-0.3, 0.78), (0.1, 0.4), (0.18, 0.1)]), skin),
    ]
    return sprite(parts, (0.84, -0.13, 0.04))


def reef() -> Picture:
    """The backdrop, wider than a frame by the camera's travel."""
    width = WIDTH + PAN
    y, x = np.mgrid[:HEIGHT, :width].astype(np.float32)
    water = mix(np.full((HEIGHT, width, 3), (70, 190, 215), np.float32), (8, 72, 124), y / HEIGHT * 1.25)
    shafts = noise(1, 2 * width, 26)[0][(x + 0.45 * y).astype(int)]
    scene = mix(water, (220, 250, 255), 0.16 * shafts * (1 - y / HEIGHT))
    for level, relief, colour, haze in ((235, 20, (10, 60, 100), 0.55), (280, 12, (20, 70, 88), 0.25)):
        ridge = level + relief * noise(1, width, 70) + 3 * noise(1, width, 12)
        rock = np.float32(colour) * (1 + 0.1 * noise(HEIGHT, width, 9))[..., None]
        scene = mix(scene, rock + haze * (water - rock), (y - ridge) / 3)
    sand = (
        np.float32((150, 170, 150))
        * (1 + 0.04 * noise(HEIGHT, width, 2) + 0.05 * noise(HEIGHT, width, 18))[..., None]
    )
    plants = mix(scene, sand, (y - 322 - 5 * noise(1, width, 110)) / 6).clip(0, 255).astype(np.uint8)
    for centre in (40, 215, 470, 660):
        for _ in range(9):
            rise = np.linspace(0, rng.uniform(45, 140), 24)
            sway = (
                7 * np.sin(rise / 17 + rng.uniform(0, 6))
                + rise * rng.normal(0, 0.16)
                + rng.normal(centre, 11)
            )
            half = 4.5 * np.sqrt(np.linspace(1, 0, 24))
            blade = np.stack([np.r_[sway - half, (sway + half)[::-1]], 346 - np.r_[rise, rise[::-1]]], axis=1)
            green = (np.array([26, 122, 98]) * rng.uniform(0.65, 1.2)).tolist()
            cv2.fillPoly(plants, [(blade * 16).astype(np.int32)], green, cv2.LINE_AA, shift=4)
    return cv2.GaussianBlur(plants.astype(np.float32), (0, 0), 0.9)


def place(animal: Picture, t: float, start: tuple[int, int], end: tuple[int, int], length: int) -> Picture:
    """The sprite as a frame-sized layer, at `t` from 0 to 1 along a wavy path that it turns to follow."""
    travel = np.subtract(end, start)
    phase = 2 * np.pi * (t + length / 100)
    centre = start + travel * t + (0, 16 * np.sin(phase))
    angle = np.arctan((travel[1] + 32 * np.pi * np.cos(phase)) / travel[0])
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * (
        np.sign(travel[0]),
        1,
    )
    small = cv2.resize(animal, (length, length), interpolation=cv2.INTER_AREA)
    return cv2.warpAffine(small, np.c_[turn, centre - turn.sum(axis=1) * length / 2], (WIDTH, HEIGHT))


def main() -> None:
    parser = argparse.ArgumentParser(description="Draws an example clip, its first mask and its true masks.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    (folder / "truth").mkdir(parents=True, exist_ok=True)
    backdrop = reef()
    animals = [  # from back to front; their ids count from 1
        (turtle(), (150, 95), (450, 105), 210),
        (angelfish(), (530, 150), (130, 185), 135),
        (clownfish(), (110, 255), (520, 210), 125),
    ]
    with av.open(folder / "clip.mp4", "w", options={"movflags": "+faststart"}) as output:
        stream = output.add_stream("libx264", FPS, {"crf": "17", "preset": "fast", "colorspace": "smpte170m"})
        stream.width, stream.height, stream.pix_fmt = WIDTH, HEIGHT, "yuv420p"
        for index, t in enumerate(np.linspace(0, 1, FRAMES)):
            picture = cv2.getRectSubPix(
                backdrop, (WIDTH, HEIGHT), ((WIDTH - 1) / 2 + PAN * t, (HEIGHT - 1) / 2)
            )
            labels = np.zeros((HEIGHT, WIDTH), np.uint8)
            for object_id, (animal, *path) in enumerate(animals, 1):
                layer = place(animal, t, *path)
                picture = picture * (1 - layer[..., 3:]) + layer[..., :3]
                labels[layer[..., 3] > 0.5] = object_id
            frame = av.VideoFrame.from_ndarray(picture.clip(0, 255).astype(np.uint8), "rgb24")
            output.mux(stream.encode(frame))
            mask = Image.fromarray(labels)
            mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0] + [0] * 756)  # DAVIS's first colours
            mask.save(folder / "truth" / f"{index:05d}.png")
            if index == 0:
                mask.save(folder / "mask.png")
        output.mux(stream.encode(None))


if __name__ == "__main__":
    main()
