"""What the `python` step runs, in a Python that has PyTorch."""
