"""Where mail waits, and where its record is kept."""
