"""Loss terms: pure functions of arrays that return unweighted scalars."""
