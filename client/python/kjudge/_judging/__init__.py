"""Checks and times a caller's variants. docs/checking.md has the rules."""
