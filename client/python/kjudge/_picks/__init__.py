"""Getting picks, and keeping them while they hold."""
