"""Policies: the file format, the stored rows, and the compiled snapshot that requests use."""
