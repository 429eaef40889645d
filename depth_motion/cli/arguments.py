"""What the commands share: absl's flags, config overrides, and paths that are checked early."""

import argparse
import importlib
import runpy
from collections.abc import Sequence
from pathlib import Path

from absl import flags, logging

from depth_motion.errors import NO_CHECKPOINT, UserError, explaining
from depth_motion.settings import PACKED_WEIGHTS

_PREFIX = "--config."
WORKDIR = "a training run's folder, a packed one, or hf://USER/NAME on the Hugging Face hub"
HELP = (
    "Any config value can be set as --config.KEY=VALUE, such as --config.data.root=DIR. "
    "absl's flags work too: --flagfile=FILE, --logtostderr, --alsologtostderr, --log_dir, "
    "--verbosity and JAX's, such as --jax_debug_nans. --helpfull lists them."
)


def split_overrides(words: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Takes out `--config.KEY=VALUE`, `--config.KEY VALUE`, and a bare `--config.KEY` as true."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    for flag in dict.fromkeys(w.partition("=")[0] for w in words if w.startswith(_PREFIX)):
        parser.add_argument(flag, dest=flag.removeprefix(_PREFIX), nargs="?", const="true")
    overrides, others = parser.parse_known_args(words)
    return vars(overrides), others


def add_plugin_flag(parser: argparse.ArgumentParser) -> None:
    """The one way, beside --config, in which a user's code comes to be run."""
    about = "your own .py file, config or module, which enters an encoder, a loss term or the like"
    parser.add_argument("--plugin", action="append", default=[], metavar="FILE", help=about)


def run_plugins(names: Sequence[str]) -> None:
    """Runs each file, or imports each module, for the entries that it makes in our tables."""
    for name in names:
        is_file = name.endswith(".py") or "/" in name
        require_paths(name if is_file else None)
        with explaining(f"--plugin={name} failed: {{cause}}"):
            if is_file:
                runpy.run_path(str(Path(name).expanduser()))
            else:
                importlib.import_module(name)


def add_step(parser: argparse.ArgumentParser) -> None:
    """For a command that opens a workdir."""
    parser.add_argument(
        "--step", help="an earlier checkpoint's number, or best (default: the last)"
    )


def refuse_stray_step(given: argparse.Namespace) -> None:
    """Only a trained workdir has checkpoints to choose from."""
    if given.step is not None and (given.config or not given.workdir):
        raise UserError("--step names a checkpoint of a --workdir, and goes with nothing else.")


def require_paths(*paths: str | Path | None) -> None:
    """Refuses any that is given and does not exist."""
    for path in paths:
        if path and _is_absent(path):
            raise UserError(f"{path} does not exist.")


def require_trained(workdir: str | None) -> None:
    """Refuses a workdir that is given and holds no model."""
    if workdir and is_untrained(workdir) and _is_absent(f"{workdir}/{PACKED_WEIGHTS}"):
        raise UserError(NO_CHECKPOINT.format(workdir))


def is_untrained(workdir: str | Path) -> bool:
    """Whether it surely holds no checkpoint."""
    return _is_absent(f"{workdir}/checkpoints")


def _is_absent(path: str | Path) -> bool:
    """A bucket is slow to ask, and is left to whatever reads it."""
    return "://" not in str(path) and not Path(path).expanduser().exists()


def apply_absl_flags(words: Sequence[str]) -> list[str]:
    """Reads any flag files and applies absl's flags. Returns the other words."""
    try:
        words = flags.FLAGS.read_flags_from_files(list(words))
        # Defining JAX's flags imports it, which --help and a mistyped path should not wait for.
        names = [word.lstrip("-") for word in words if word.startswith("-")]
        wants_jax = any(name.startswith(("jax", "nojax", "helpfull")) for name in names)
        if wants_jax:
            import jax

            if not jax.config.use_absl:
                jax.config.config_with_absl()
        _, *others = flags.FLAGS(["depth-motion", *words], known_only=True)
    except (flags.Error, UnicodeError) as error:
        raise UserError(str(error).removeprefix("ERROR:: ")) from error
    if wants_jax:
        with explaining("A flag of JAX's is refused: {cause}"):
            jax.config.complete_absl_config(flags)
    logging.use_absl_handler()
    if flags.FLAGS["log_dir"].value:
        logging.get_absl_handler().use_absl_log_file("depth_motion")
    return others
