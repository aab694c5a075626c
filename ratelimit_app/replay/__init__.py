"""Access logs run through the real pipeline, at their own times and on counters of their own."""
