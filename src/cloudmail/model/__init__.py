"""What is known of a mail, and the rules by which that changes. Nothing here does I/O or reads a clock."""
