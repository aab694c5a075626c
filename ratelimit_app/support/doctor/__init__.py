"""Examines a live deployment, and says what to change."""
