"""Reaching a daemon."""
