"""Protection from overload: load signals, and the cap on requests that wait."""
