"""kjudge.Client, and its runs of built-in ops."""
