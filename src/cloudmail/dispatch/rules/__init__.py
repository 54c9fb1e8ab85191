"""What an answer means, and what becomes of a mail. Nothing here does I/O or reads a clock."""
