"""Speed and memory measurements. docs/benchmarks.md holds their results."""
