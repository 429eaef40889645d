"""Depth and motion from video, which adds to the task of depth."""

import dataclasses

from depth_motion.tasks import depth
from depth_motion.tasks.motion import outputs, protocols, scoring
from depth_motion.tasks.motion.predictor import MotionPredictor

TASK = dataclasses.replace(
    depth.TASK,
    predictor=MotionPredictor,
    protocols={**depth.TASK.protocols, **protocols.PROTOCOLS},
    score=scoring.score,
    for_validation=lambda model: dataclasses.replace(model, task="depth"),
    formats=outputs.FORMATS,
    plan=outputs.plan,
    write=outputs.write,
    programs=lambda model: depth.TASK.programs(model) | {"motion": model.program()},
)
