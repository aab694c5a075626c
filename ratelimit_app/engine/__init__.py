"""The way of a request, whichever adapter it came through. Read `pipeline` first."""
