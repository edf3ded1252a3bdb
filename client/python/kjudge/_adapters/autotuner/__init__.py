"""Shared tuning for Triton's Autotuner."""
