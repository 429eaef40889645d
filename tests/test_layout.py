"""The design, as docs/conventions.md and docs/extending.md state it."""

import ast
import re

import numpy as np
import pytest

import depth_motion
from depth_motion import methods
from depth_motion.data import datasets
from tests.helpers import REPOSITORY, save

# Imports point only down this list, and never between the packages of one level.
LEVELS = [
    "cli", "experiments", "training", "evaluation", "inference", "methods", "data",
    "models losses metrics", "stereo rendering", "geometry", "ops io",
    "settings runtime viewing", "sizes", "errors heap progress threads",
]  # fmt: skip
LEVEL_OF = {name: level for level, names in enumerate(LEVELS) for name in names.split()}
PACKAGE = REPOSITORY / "depth_motion"


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("depth_motion"):
            yield from (f"{node.module}.{alias.name}".split(".")[1:] for alias in node.names)


@pytest.mark.parametrize("package", LEVEL_OF)
def test_imports_point_down(package):
    paths = [*PACKAGE.glob(f"{package}/**/*.py"), *PACKAGE.glob(f"{package}.py")]
    assert paths
    for path in paths:
        own = path.relative_to(PACKAGE).parts
        for target in imported(path):
            assert target[0] == package or LEVEL_OF[target[0]] > LEVEL_OF[package], (path, target)
            between_methods = package == target[0] == "methods" and len(own) > 2
            if between_methods and (PACKAGE / "methods" / target[1]).is_dir():
                assert target[1] == own[1], (path, target)


def test_the_guides_method_and_dataset_train_score_and_predict(tmp_path, monkeypatch):
    monkeypatch.setattr(methods, "METHODS", dict(methods.METHODS))
    monkeypatch.setattr(datasets, "SOURCES", dict(datasets.SOURCES))
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(
        r"```python\n(.*?)```", (REPOSITORY / "docs/extending.md").read_text(), re.S
    )
    exec("\n".join(blocks), {})
    assert depth_motion.evaluate("runs/fog")["scores"]["unscaled"]["abs_rel"] < 0.05
    picture = save(tmp_path / "grey.png", np.full((20, 30, 3), 128, np.uint8))
    assert depth_motion.load("runs/fog").depth(picture) == pytest.approx(np.e, rel=0.05)
