"""Tiered rate limits for Django, edited in the admin and enforced on Redis."""
