"""The manual's commands and links, against the code."""

import re
import shlex

import pytest

from depth_motion import cli, settings
from depth_motion.cli import arguments
from tests.helpers import REPOSITORY

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]
COMMAND = re.compile(r"^(?:srun )?(?:python run_(\w+)\.py|depth-motion (\w+)) +(.*)", re.M)


def commands():
    for path in [*PAGES, *sorted(REPOSITORY.glob("configs/*.py"))]:
        text = re.sub(r"\\+\n", "", path.read_text())
        for script, installed, flags in COMMAND.findall(text):
            yield pytest.param([script or installed, *shlex.split(flags)], id=path.stem)


@pytest.mark.parametrize("words", list(commands()))
def test_a_documented_command_has_real_flags_and_settings(words, monkeypatch):
    monkeypatch.chdir(REPOSITORY)
    overrides, own = arguments.split_overrides(words)
    flags = vars(cli.build_parser().parse_args(own))
    # A workdir has its config's name unless the command gives both.
    name = flags.get("config") or flags.get("fit") or (flags.get("workdir") or "").split("/")[-1]
    name = words[0] if words[0] == "reconstruct" else name
    settings.check(settings.override(settings.get_config(name or "stereo_baseline"), overrides))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else [""]
        assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}
