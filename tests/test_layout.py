"""The design, as docs/conventions.md and docs/extending.md state it."""

import ast
import functools
import json
import re

import jax
import numpy as np
import pytest

import depth_motion
from depth_motion import cli, methods, settings
from depth_motion.configs import base
from depth_motion.data import datasets
from depth_motion.tasks import TASKS
from tests.helpers import REPOSITORY, save

# Imports point only down this list, and never between the packages of one level.
LEVELS = [
    "cli functional", "tools", "training", "evaluation", "inference", "methods tasks", "data",
    "backbones rendering", "geometry", "ops io", "compatibility runtime viewing", "settings",
    "sizes", "errors progress threads",
]  # fmt: skip
LEVEL_OF = {name: level for level, names in enumerate(LEVELS) for name in names.split()}
PACKAGE = REPOSITORY / "depth_motion"
API = ("__init__.py", "__main__.py", "functional.py")
TABLES = ("methods", "tasks")  # Each has a folder for each of its kind.


@functools.cache
def modules():
    paths = (path for path in PACKAGE.rglob("*.py") if "configs" not in path.parts)
    return {path.relative_to(PACKAGE).parts: ast.parse(path.read_text()) for path in paths}


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("depth_motion"):
            yield from (f"{node.module}.{alias.name}".split(".")[1:] for alias in node.names)


def owner(parts):
    """The method or the task whose folder this is in, if any."""
    is_inside = parts[0] in TABLES and parts[1:] and PACKAGE.joinpath(*parts[:2]).is_dir()
    return parts[1] if is_inside else None


def shared():
    """The modules that know no method and no task: all but their folders, tables and the API."""
    exempt = {(table, "__init__.py") for table in TABLES} | {(name,) for name in API}
    exempt.add(("tools", "reconstruct.py"))  # An application of one method.
    return {own: tree for own, tree in modules().items() if not owner(own) and own not in exempt}


def test_imports_point_down():
    for own, tree in modules().items():
        package = own[0].removesuffix(".py")
        for target, *_ in imported(tree) if not package.startswith("__") else ():
            assert target == package or LEVEL_OF[target] > LEVEL_OF[package], (own, target)


def test_only_a_table_imports_a_method_or_a_task():
    for own, tree in modules().items():
        allowed = {None, owner(own)} | ({"depth"} if owner(own) == "motion" else set())
        if own in shared() or owner(own):
            assert {owner(target) for target in imported(tree)} <= allowed, own


def branches(tree):
    """The lines that compare a task or a method with anything, or match on one."""
    for node in ast.walk(tree):
        tested = [getattr(node, "subject", None)]
        if isinstance(node, ast.Compare):
            tested = [node.left, *node.comparators]
        if {getattr(x, "attr", getattr(x, "id", "")) for x in tested} & {"task", "method"}:
            yield node.lineno


def test_shared_code_has_no_branch_on_a_task_or_a_method():
    assert list(branches(ast.parse("a = model.task == 'view'\nb = task in known"))) == [1, 2]
    found = {own: list(branches(tree)) for own, tree in shared().items()}
    del found["ops", "resize.py"]  # Whose `method` is that of interpolation.
    assert not {own: lines for own, lines in found.items() if lines}


def test_shared_code_names_no_setting_of_a_method():
    def own_keys(name):
        keys = settings.flatten(settings.get_config(name))
        return {key for key in keys if key.startswith(("model.", "loss.", "stereo.", "metres."))}

    names = "kitti kitti_paper stereo_kitti stereo_baseline view_synthesis_kitti supervised_nyu"
    of_backbones = {"model.dtype", *(f"model.encoder.{key}" for key in base.encoder())}
    keys = set().union(*map(own_keys, names.split())) - of_backbones
    for own, tree in shared().items():
        text = ast.unparse(tree)
        assert not [key for key in keys if re.search(rf"\b{re.escape(key)}\b", text)], own


def test_the_guides_dataset_method_and_task_train_score_predict_and_export(tmp_path, monkeypatch):
    entries = {"fog": datasets.SOURCES, "range": TASKS, "fog_range": methods.METHODS}
    entries |= {"curvature": depth_motion.LOSS_TERMS, "patches": depth_motion.ENCODERS}
    for name, table in (*entries.items(), ("fog", methods.METHODS)):
        monkeypatch.setitem(table, name, None)  # So that the guide's entry is taken out again.
    monkeypatch.chdir(tmp_path)
    guide = (REPOSITORY / "docs/extending.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", guide, re.S)), {})
    assert depth_motion.evaluate("runs/fog")["scores"]["unscaled"]["abs_rel"] < 0.05
    grey = np.full((20, 30, 3), 128, np.uint8)
    picture = save(tmp_path / "grey.png", grey)
    assert depth_motion.load("runs/fog").depth(picture) == pytest.approx(np.e, rel=0.05)

    assert depth_motion.evaluate("runs/range")["scores"]["model"]["error"] < 0.1
    cli.main(["predict", "--workdir=runs/range", f"--input={picture}", "--output=out"])
    written = json.loads((tmp_path / "out/grey_range.json").read_text())
    assert written["ranges"] == pytest.approx([np.e], rel=0.05)
    cli.main(["export", "--workdir=runs/range", "--size=30x20", "--output=out"])
    program = jax.export.deserialize(bytearray((tmp_path / "out/range.jax").read_bytes()))
    assert program.call(grey)["range"] == pytest.approx(written["ranges"][0])
