"""Stereo matching. docs/stereo.md explains it. Left pixel x matches right pixel x - d.

Start at `mc_cnn`, or `baselines` for what needs no training. A pair goes from `networks` to
`costs`, then through `stereo_method`: `aggregation`, `sgm` and `refinement`.
"""
