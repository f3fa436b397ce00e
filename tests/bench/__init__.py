"""Levee beside its peers, on the same work. Start it with `tests/bench/run`."""
