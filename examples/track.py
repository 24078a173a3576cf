"""Tracks objects frame by frame with the Python API.

python examples/make_clip.py out/clip
python examples/track.py out/clip/clip.mp4 out/clip/mask.png
"""

import sys

import numpy as np
from PIL import Image

import aot
from aot.media import open_video

video_path, mask_path = sys.argv[1:]
first_labels = np.asarray(Image.open(mask_path))  # a palette PNG, whose values are the object ids

tracker = aot.Tracker(aot.load())
for frame in open_video(video_path).frames():
    result = tracker.step(frame.image, first_labels if frame.index == 0 else None)
    for record in result.objects:
        print(f"frame {frame.index}: object {record.id} at {record.box}, score {record.score:.2f}")
