"""Errors, file I/O, hashing, validation and config field types that every other package may import."""
