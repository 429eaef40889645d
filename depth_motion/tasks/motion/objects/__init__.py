"""Finding the things that move between two frames, on the host. docs/method.md explains it.

`scene` says what standing still would look like, `segmentation` outlines what does not,
`detection` keeps the outlines that hold up, and `placement` gives each its depth and velocity.
In a clip, `persistence` drops those that do not last.
"""
