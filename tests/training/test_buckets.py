"""Data, prepared data and workdirs in a bucket, against a server of our own."""

import json
import struct
import time

import pytest
from tensorboardX.proto.event_pb2 import Event

from depth_motion import runtime
from depth_motion.io import buckets
from depth_motion.training import events
from tests import bucket, helpers
from tests.runs import TINY, write_data


def read_events(data):
    while data:
        (length,) = struct.unpack("Q", data[:8])
        yield Event.FromString(data[12 : 12 + length])
        data = data[16 + length :]


def test_a_run_lives_in_a_bucket_and_is_resumed_and_followed_from_other_hosts(tmp_path):
    def start(name, host, *words):
        own = server.environment | {"XDG_CACHE_HOME": str(tmp_path / host)}
        own["JAX_COMPILATION_CACHE_DIR"] = str(runtime.cache_home() / "xla")
        return helpers.script(name, "--workdir=gs://bucket/run", *words, **own)

    def train(host, **changes):
        places = {"data.root": "gs://bucket/pairs", "data.cache_dir": "gs://bucket/cache"}
        settings = TINY["stereo_kitti"] | places | {"model.dilations": "1"} | changes
        return start("train", host, "--config=stereo_kitti", *helpers.flags(settings))

    def history():
        stored = server.objects.get("run/eval/stereo_test_history.json", [b"{}"])
        return json.loads(stored[0])

    with bucket.serving() as server:
        for path in write_data(tmp_path).glob("pairs/*/*"):
            server.put(path.relative_to(tmp_path).as_posix(), path.read_bytes())
        with start("eval", "follower", "--follow") as follower:
            try:
                assert follower.stdout.readline().startswith("Following")
                with train("first", **{"train.num_steps": 10**6}) as first:
                    next((line for line in first.stdout if line.startswith("step")), None)
                    first.terminate()
                    assert "Stopped and saved" in (said := first.communicate())[0], said
                while follower.poll() is None and not history():
                    time.sleep(0.1)
                steps = int(next(iter(history()), 0)) + 60
                second = train(
                    "second", **{"train.num_steps": steps, "train.checkpoint_seconds": 0.5}
                )
                errors = second.communicate(timeout=240)[1]
                assert second.returncode == 0, errors
                assert follower.wait(120) == 0, follower.stderr.read()
            finally:
                follower.kill()

    assert history()[str(steps)]["matcher"]["over_1px"] < 10
    shards = [name for name, _ in server.uploads if "_train_" in name and "array_record" in name]
    assert len(shards) == 1  # The second host took it from the bucket.
    kept = {name.split("/")[2] for name in server.objects if name.startswith("run/checkpoints/")}
    assert len(kept - {""}) == 2
    logs = [data for name, (data, _) in server.objects.items() if "tensorboard/events" in name]
    assert steps in {event.step for data in logs for event in read_events(data)}


def test_a_long_log_is_uploaded_in_parts_and_loses_nothing(tmp_path, monkeypatch):
    sent, stored = [], {}

    def upload(source, target):
        stored[target.name] = source.read_bytes()
        sent.append(len(stored[target.name]))

    monkeypatch.setattr(events.files, "is_remote", lambda path: path == tmp_path)
    monkeypatch.setattr(buckets, "copy", upload)
    monkeypatch.setattr(events, "_UPLOAD_SECONDS", 0)
    monkeypatch.setattr(events, "_PART_BYTES", 2000)
    log = events.EventLog(tmp_path)
    for step in range(1, 200):
        log.write(step, {"file_version": "x" * 100})
    log.close()
    steps = [event.step for name in sorted(stored) for event in read_events(stored[name])]
    assert [step for step in steps if step] == list(range(1, 200))
    assert max(sent) == pytest.approx(2000, abs=200)
