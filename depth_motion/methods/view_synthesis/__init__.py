"""The right view from the left, through the selection layer. docs/view_synthesis.md explains it."""
