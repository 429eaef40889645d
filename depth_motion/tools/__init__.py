"""Work that takes many runs: sweeps, and choosing a training set."""
