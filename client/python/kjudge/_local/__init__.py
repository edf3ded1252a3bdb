"""Runs built-in kernels in this process, through the native module."""
