"""Packed models, in a folder and on a mock of the hub."""

import http.server
import json
import shutil
import threading
from pathlib import Path

import jax
import numpy as np
import pytest
from huggingface_hub import constants

import depth_motion
from depth_motion import UserError, cli, methods, settings
from depth_motion.io import checkpoints, packed
from depth_motion.training import starting
from tests import runs
from tests.helpers import STORED

WORKDIR, COMMIT = STORED / "supervised_folder", "c0" * 20


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return depth_motion.pack(WORKDIR, tmp_path_factory.mktemp("packed"), score=False)


@pytest.fixture
def folder(original, tmp_path):
    return shutil.copytree(original, tmp_path / "packed")


@pytest.fixture
def hub(original, tmp_path, monkeypatch):
    """Serves the model as me/depth, and lists the paths that it is asked for."""
    asked = []

    class Hub(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            file = original / Path(self.path).name
            found = self.path.startswith("/me/depth/resolve/") and file.is_file()
            content = file.read_bytes() if found else b""
            self.send_response(200 if found else 404)
            headers = {"X-Repo-Commit": COMMIT, "ETag": file.suffix[1:]} if found else {}
            for name, value in (headers | {"Content-Length": len(content)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content * (self.command == "GET"))

        do_HEAD = do_GET

        def log_request(self, *_):
            asked.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield asked
        server.shutdown()


def edit(folder, changes):
    record = json.loads((folder / "config.json").read_text())
    config = settings.override(settings.from_json(record["config"]), changes)
    (folder / "config.json").write_text(json.dumps(record | {"config": config.to_dict()}))


@pytest.mark.parametrize("name", sorted(path.name for path in STORED.iterdir() if path.is_dir()))
def test_a_packed_model_has_its_workdirs_parameters_and_settings(name, tmp_path):
    record, params = checkpoints.read_model(STORED / name)
    record["health"] = {}
    packed.write(tmp_path, packed.shareable(record), params, "")
    read, unpacked = packed.read_model(tmp_path)
    jax.tree.map(lambda a, b: np.testing.assert_array_equal(a, b, strict=True), params, unpacked)
    before, now = (settings.flatten(settings.from_json(x["config"])) for x in (record, read))
    assert {key for key in before if before[key] != now[key]} <= set(settings.PATHS)
    assert (read["videos"], read.get("lenses")) == (record["videos"], record.get("lenses"))


def test_a_name_on_the_hub_scores_as_its_workdir_and_starts_a_run(hub, tmp_path, capsys):
    data = {"data.root": runs.write_data(tmp_path) / "depths", "data.cache_dir": tmp_path / "data"}
    expected = depth_motion.evaluate(shutil.copytree(WORKDIR, tmp_path / "run"), data)["scores"]
    cli.main(
        ["eval", "--workdir=hf://me/depth@v1", *(f"--config.{k}={x}" for k, x in data.items())]
    )
    assert json.loads(Path("runs/me_depth_v1/eval/nyu_test.json").read_text())["scores"] == expected
    files = {path.removeprefix("/me/depth/resolve/") for path in hub if "/resolve/" in path}
    assert files == {"v1/config.json", f"{COMMIT}/model.safetensors"}

    record, trained = checkpoints.read_model(WORKDIR)
    config = settings.override(settings.from_json(record["config"]), {"init_from": "hf://me/depth"})
    frames = type("Frames", (), {"videos": ["pairs"]})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(starting, "initial_params", lambda *_: jax.tree.map(np.zeros_like, trained))
        params = starting.starting_params(methods.build(config), config, frames)
    jax.tree.map(np.testing.assert_array_equal, params, trained)
    assert "Starts afresh: nothing." in capsys.readouterr().out
    with pytest.raises(UserError, match="Cannot get hf://me/other from the Hugging Face hub"):
        depth_motion.load("hf://me/other")


def test_a_mistyped_folder_is_not_sent_to_the_hub(hub):
    with pytest.raises(UserError, match=r"me/depth holds no checkpoint.*hf://USER/NAME"):
        depth_motion.load("me/depth")
    with pytest.raises(SystemExit, match="me/depth holds no checkpoint"):
        cli.main(["eval", "--workdir=me/depth"])
    assert not hub


def test_paths_in_a_strangers_config_are_dropped_and_its_names_import_nothing(folder, tmp_path):
    keys = ["data.root", "data.cache_dir", "init_from", "data.intrinsics", "model.encoder.weights"]
    edit(folder, dict.fromkeys(keys, "mine.safetensors") | {"data.held_out": str(tmp_path)})
    values = settings.flatten(depth_motion.load(folder).config)
    assert {values[key] for key in (*keys, "data.held_out")} == {""}
    (code := tmp_path / "code.py").write_text("raise SystemExit")
    for name in ("code", code):
        edit(folder, {"method": name})
        with pytest.raises(UserError, match="not part of depth_motion"):
            depth_motion.load(folder)


def test_a_run_with_a_term_of_its_own_opens_without_it(folder, tmp_path):
    edit(folder, {"loss.weights.theirs": 1.0, "train.collapse_grace_steps": 0})
    record = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(record | {"health": {"depth_contrast": 1}}))
    again = depth_motion.pack(folder, tmp_path / "again", score=False)
    assert "`theirs=1.0`" in (again / "README.md").read_text()
    assert not depth_motion.load(again).is_trial


def test_nothing_is_overwritten_and_damage_is_named(folder):
    assert "has not been scored" in (folder / "README.md").read_text()
    (folder / "README.md").write_text("With my licence.")
    with pytest.raises(UserError, match=r"Will not replace .*README"):
        depth_motion.pack(WORKDIR, folder)
    for source in (folder, "hf://me/depth"):
        with pytest.raises(UserError, match="is a packed model, not a run"):
            depth_motion.train(depth_motion.get_config("demo"), source)
    with pytest.raises(SystemExit, match="no checkpoint 2"):
        cli.main(["pack", f"--workdir={WORKDIR}", "--step=2", f"--output={folder / 'new'}"])
    record = json.loads((folder / "config.json").read_text())
    del record["config"]["data"]["crop"]
    (folder / "config.json").write_text(json.dumps(record))
    with pytest.raises(UserError, match=r"config\.json of .* is damaged .*crop"):
        depth_motion.load(folder)
    weights = folder / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-4] + b"1234")
    with pytest.raises(UserError, match="are damaged"):
        depth_motion.load(folder)
    (folder / "config.json").write_text('{"model_type": "bert"}')
    with pytest.raises(UserError, match="not written by `depth-motion pack`"):
        depth_motion.load(folder)
