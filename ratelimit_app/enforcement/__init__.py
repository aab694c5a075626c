"""The way of a request: match, identify, decide, answer, record."""
