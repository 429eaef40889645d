"""Disparity from a stereo pair."""

from depth_motion.tasks.contract import Task
from depth_motion.tasks.disparity import outputs, scoring, servers
from depth_motion.tasks.disparity.predictor import DisparityPredictor

TASK: Task = Task(
    predictor=DisparityPredictor,
    takes_pairs=True,
    protocols=scoring.PROTOCOLS,
    fields=("right", "disparity"),
    score=scoring.score,
    metric="over_3px",
    servers=servers.SERVERS,
    formats=outputs.FORMATS,
    plan=outputs.plan,
    write=outputs.write,
    programs=lambda model: {"disparity": model.program()},
)
