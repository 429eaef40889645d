"""The flags that every absl program takes: --flagfile, those of logging, and JAX's."""

from collections.abc import Sequence

from absl import flags, logging

from depth_motion.errors import UserError, explaining

HELP = (
    "absl's flags work too: --flagfile=FILE, --logtostderr, --alsologtostderr, --log_dir, "
    "--verbosity and JAX's, such as --jax_debug_nans. --helpfull lists them."
)


def parse(words: Sequence[str]) -> list[str]:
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


def full_help() -> str:
    """Every flag that absl knows, by module."""
    return flags.FLAGS.get_help()
