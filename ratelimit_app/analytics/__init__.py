"""Counting decisions, rolling them up, and reading the result."""
