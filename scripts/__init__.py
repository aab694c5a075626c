"""What the Makefile runs, and the process handling that the tests, the demo and the benchmarks share."""
