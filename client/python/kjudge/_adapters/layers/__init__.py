"""The layers of a PyTorch model, on built-in kernels."""
