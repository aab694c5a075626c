"""What the benchmarks share: a Django project on Redis, timing, checked cases, and tables."""
