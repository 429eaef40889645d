"""Depth from one image."""

from depth_motion.io.bars import Bars
from depth_motion.tasks.contract import Program, Task
from depth_motion.tasks.depth import outputs, protocols, saved, scoring, servers
from depth_motion.tasks.depth.predictor import DepthPredictor

TASK: Task = Task(
    predictor=DepthPredictor,
    protocols=protocols.PROTOCOLS,
    score=scoring.score,
    metric="abs_rel",
    forms=saved.FORMS,
    score_saved=saved.score,
    servers=servers.SERVERS,
    formats=outputs.FORMATS,
    write=outputs.write,
    programs=lambda model: {"depth": Program(lambda x: {"depth": model.depth(x, bars=Bars())})},
)
