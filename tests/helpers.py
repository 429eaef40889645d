"""Tiny configs, and small datasets written in their publishers' layouts."""

import json
import os
import subprocess
import sys
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image

from depth_motion import get_config, settings
from depth_motion.data.readers import raycast
from depth_motion.geometry.two_view import Measurement
from depth_motion.tasks import TASKS

REPOSITORY = Path(__file__).parents[1]
FIXTURES = REPOSITORY / "tests/fixtures"
STORED = FIXTURES / "workdirs"
SIZE = (64, 192)
TINY = {
    "data.height": 32,
    "data.width": 64,
    "data.scenes": 7,
    "data.echo": 2,
    "data.echo_pool": 2,
    "data.colour_jitter": 0.2,
    "model.width": 4,
    "model.encoder.kind": "small",
    "model.encoder.weights": "",
    "model.encoder.width": 2,
    "model.encoder.frozen": True,
    "train.num_steps": 4,
    "train.evaluate_at_end": False,
}


def configure(name, changes=()):
    return settings.override(get_config(name), dict(changes))


def tiny(changes=(), name="demo"):
    return settings.override(configure(name, TINY), dict(changes))


def flags(changes):
    return [f"--config.{key}={value}" for key, value in changes.items()]


def script(name, *arguments, **environment):
    """Starts one of the three scripts."""
    command = [sys.executable, str(REPOSITORY / f"run_{name}.py"), *map(str, arguments)]
    pipe = subprocess.PIPE
    return subprocess.Popen(
        command, stdout=pipe, stderr=pipe, text=True, env=os.environ | environment
    )


def frames(count, seed=0, size=SIZE):
    street = raycast.random_street(seed)
    return [raycast.render_image(street, time, size) for time in range(count)]


def stereo_pair(seed, size=SIZE, flat=False):
    """A textured wall at a disparity of 4 and, unless `flat`, a square before it at 9."""
    rng, (height, width) = np.random.default_rng(seed), size

    def texture():
        noise = sum(
            s * cv2.GaussianBlur(rng.normal(size=(height, width + 9)), (0, 0), s) for s in (1.2, 4)
        )
        return np.dstack([np.clip(128 + 50 * noise / noise.std(), 0, 255).astype(np.uint8)] * 3)

    wall, square = texture(), texture()
    left, right = wall[:, :width].copy(), wall[:, 4 : width + 4].copy()
    disparity = np.full(size, 4, np.float32)
    if not flat:
        rows, start, end = slice(height // 3, 2 * height // 3), width // 3, 2 * width // 3
        left[rows, start:end] = right[rows, start - 9 : end - 9] = square[rows, start:end]
        disparity[rows, start:end] = 9
    return left, right, disparity


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        path.write_text(content)
    else:
        Image.fromarray(content).save(path, quality=95)
    return path


def film(path, pictures, tag=None, codec="libx264", options=()):
    """Ten frames a second. `tag` may change the stream before they are written."""
    first = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", options=first) as container:
        quality = {"crf": "5"} if codec == "libx264" else {"b": "4M"}
        stream = container.add_stream(codec, rate=10, options=quality | dict(options))
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        if tag:
            tag(stream)
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(picture))))
        container.mux(stream.encode())
    return path


def lose_packet(path):
    """A transport stream of twelve frames, every fourth a key, with a hole in frame 6."""
    data = film(
        path, frames(12), options={"x264-params": "keyint=4:bframes=0:scenecut=0"}
    ).read_bytes()
    with av.open(str(path)) as container:
        hole = [packet.pos for packet in container.demux(video=0)][6] + 3 * 188
    path.write_bytes(data[:hole] + data[hole + 188 :])
    return path


def write_kitti(root, drive=1, count=6, suffix=".png", speeds=None):
    """The lidar sits 1 m behind the camera and sees one point: (11, -2, -1) in its own axes."""
    date = root / "2011_09_26"
    folder = date / f"2011_09_26_drive_{drive:04d}_sync"
    save(
        date / "calib_cam_to_cam.txt",
        "calib_time: 09-Jan-2012 13:57:47\nR_rect_00: 1 0 0 0 1 0 0 0 1\n"
        "P_rect_02: 100 0 96 0 0 100 32 0 0 0 1 0\nP_rect_03: 100 0 96 -50 0 100 32 0 0 0 1 0\n",
    )
    save(date / "calib_velo_to_cam.txt", "R: 0 -1 0 0 0 -1 1 0 0\nT: 0 0 -1\n")
    save(date / "calib_imu_to_velo.txt", "R: 1 0 0 0 1 0 0 0 1\nT: 0 0 0\n")
    times = [f"2011-09-26 13:00:{n / 10:012.9f}" for n in range(count)]
    save(folder / "oxts/timestamps.txt", "\n".join(times))
    (folder / "velodyne_points/data").mkdir(parents=True)
    for number, image in enumerate(frames(count, drive)):
        save(folder / f"image_02/data/{number:010d}{suffix}", image)
        save(folder / f"image_03/data/{number:010d}{suffix}", 255 - image)
        oxts = np.zeros(30)
        oxts[:2] = 49, 8 + number * 1e-5  # Due east, 0.73 m a frame.
        oxts[8] = speeds[number] if speeds else 7.3
        save(folder / f"oxts/data/{number:010d}.txt", " ".join(map(str, oxts)))
    np.float32([11, -2, -1, 0]).tofile(folder / "velodyne_points/data/0000000000.bin")
    return folder


def write_cityscapes(root, split="train", count=6):
    """Frames of 128x256 with a white bonnet. Every disparity is 5 pixels, which is 8 m."""
    camera = {
        "extrinsic": {"baseline": 0.2},
        "intrinsic": {"fx": 200.0, "fy": 210.0, "u0": 130.0, "v0": 60.0},
    }

    def path(kind, number, suffix):
        name = f"ulm_000003_{number:06d}_{kind.removesuffix('_sequence')}{suffix}"
        return root / kind / split / "ulm" / name

    for number, image in enumerate(frames(count, size=(128, 256)), start=18):
        image[96:] = 255
        save(path("leftImg8bit_sequence", number, ".png"), image)
        save(path("rightImg8bit_sequence", number, ".png"), 255 - image)
        save(path("vehicle_sequence", number, ".json"), json.dumps({"speed": 8.5}))
    save(path("camera", 19, ".json"), json.dumps(camera))
    save(path("disparity", 19, ".png"), np.full((128, 256), 5 * 256 + 1, np.uint16))


def write_triplets(root, starts, suffix=".png", camera="100,0,96,0,100,32,0,0,1"):
    pictures = frames(max(starts) + 3)
    for start in starts:
        save(root / f"drive/{start}{suffix}", np.hstack(pictures[start : start + 3]))
        save(root / f"drive/{start}_cam.txt", camera)
        mask = np.zeros((SIZE[0], 3 * SIZE[1]), np.uint8)
        mask[10:20, 10:20] = 3
        save(root / f"drive/{start}-fseg.png", mask)
    save(root / "train.txt", "".join(f"drive {start}\n" for start in starts))


def predictor_of(config, step, task, units, params, function, **others):
    """A predictor around any function."""
    return TASKS[task].predictor(config, step, task, units, params, function, None, **others)


def true_step(street, time, other):
    return np.linalg.inv(street.world_from_camera(other)) @ street.world_from_camera(time)


def true_measurement(street, time, other, size):
    """As if nothing moved but the camera."""
    depth, step = raycast.render_truth(street, time, size)[0], true_step(street, time, other)
    (focal, _, *centre), pixels = raycast.street_intrinsics(size), np.indices(size)[::-1].T
    rays = np.dstack([(pixels.swapaxes(0, 1) - centre) / focal, np.ones(size)])
    moved = rays * np.where(depth > 0, depth, 1e4)[..., None] @ step[:3, :3].T + step[:3, 3]
    flow = focal * (moved[..., :2] / moved[..., 2:] - rays[..., :2]) / size[::-1]
    maps = flow, depth > 0, step[:3, :3], step[:3, 3] / np.linalg.norm(step[:3, 3])
    return Measurement(*map(np.float32, maps), np.array(True))
