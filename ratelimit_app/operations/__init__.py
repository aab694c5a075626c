"""What operators ask of a live deployment."""
