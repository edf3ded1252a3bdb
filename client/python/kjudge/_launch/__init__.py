"""Joins a program that does not name kjudge. Nothing here may need NumPy, Protobuf or gRPC."""
