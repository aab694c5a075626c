"""Limits of a day or longer, which the database keeps safe from a loss of Redis."""
