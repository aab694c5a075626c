"""A project that follows the README, and has no settings for its tests. Its suite runs in a subprocess."""
