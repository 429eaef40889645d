"""The right view from the left."""

from functools import partial

from depth_motion.tasks.contract import Program, Task
from depth_motion.tasks.view import outputs, scoring
from depth_motion.tasks.view.predictor import ViewPredictor

TASK: Task = Task(
    predictor=ViewPredictor,
    protocols=scoring.PROTOCOLS,
    fields=("right",),
    score=scoring.score,
    metric="mae",
    panels=scoring.panels,
    formats=outputs.FORMATS,
    write=outputs.write,
    programs=lambda model: {"right_view": Program(partial(model.synthesise, pad=False))},
)
