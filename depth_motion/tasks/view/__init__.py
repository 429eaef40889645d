"""The right view from the left."""

import dataclasses
from functools import partial

from depth_motion import settings
from depth_motion.tasks.contract import Program, Task
from depth_motion.tasks.view import outputs, scoring
from depth_motion.tasks.view.predictor import ViewPredictor

TASK: Task = Task(
    predictor=ViewPredictor,
    protocols=scoring.PROTOCOLS,
    fields=("right",),
    score=scoring.score,
    metric="mae",
    control="global_shift",
    for_validation=lambda model: dataclasses.replace(
        model, config=settings.override(model.config, {"eval.depth_workdir": ""})
    ),
    panels=scoring.panels,
    formats=outputs.FORMATS,
    write=outputs.write,
    programs=lambda model: {"right_view": Program(partial(model.synthesise, pad=False))},
)
