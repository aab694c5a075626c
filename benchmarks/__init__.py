"""Benchmarks: `python -m benchmarks [name ...]`.

Each module here is one benchmark, with a function `run(redis)` that prints Markdown. It gets a process and
a Redis of its own, with Django set up on them. What the benchmarks share is in `harness`.
"""
