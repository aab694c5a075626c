"""Plain values and their rules: no Django, no Redis."""
