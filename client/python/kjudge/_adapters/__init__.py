"""The caller's own variants: kjudge.Op, and what it shares with kjudge.triton."""
