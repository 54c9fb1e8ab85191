"""Real dispatcher processes under real faults, and a count of what became of the mail."""
