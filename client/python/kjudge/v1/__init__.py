"""Messages that client/python/generate makes from proto/kjudge/v1."""
