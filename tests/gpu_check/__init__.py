"""The steps of tests/gpu-check. Only jobs/ needs more than Python's standard library."""
