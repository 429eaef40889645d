"""The kinds of prediction, by a method's `task`. docs/extending.md lists each one's keys."""

from depth_motion.tasks import depth, disparity, motion, view
from depth_motion.tasks.contract import Task

TASKS: dict[str, Task] = {
    "depth": depth.TASK,
    "motion": motion.TASK,
    "disparity": disparity.TASK,
    "view": view.TASK,
}
