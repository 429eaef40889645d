"""Archives for the benchmarks' servers."""

import shutil
from pathlib import Path

from absl import logging

from depth_motion import progress
from depth_motion.data import datasets
from depth_motion.errors import UserError
from depth_motion.evaluation.keeping import refuse_existing, staging
from depth_motion.tasks import TASKS
from depth_motion.tasks.predictor import Predictor


def submit(predictor: Predictor, server: str, archive: str | Path) -> None:
    """Predicts the test set under `data.root`, and writes the ZIP file that the server takes."""
    servers = TASKS[predictor.task].servers
    if server not in servers:
        fitting = ", ".join(servers) or "no server"
        raise UserError(f"This model gives {predictor.gives}, for {fitting}; not for {server}.")
    if (target := Path(archive).expanduser()).suffix != ".zip":
        raise UserError("--submit needs --save=NAME.zip.")
    refuse_existing(target)
    write, sizes = servers[server]
    root = datasets.select(predictor.config.data, "test", "").root
    with staging(target) as folder:
        written = write(predictor, root, folder, target.stem)
        if not (count := len(list(progress.counted(written, "Predicting", "images")))):
            raise UserError(f"{root} has no test image for {server}.")
        packed = Path(shutil.make_archive(str(folder), "zip", folder))
        refuse_existing(target)
        packed.rename(target)
    print(f"Wrote {target}: {count} results for {server}")
    if count not in sizes:
        wanted = " or ".join(map(str, sizes))
        logging.warning("The server will refuse it: it takes %s results, not %d.", wanted, count)
