"""The stored form of a mail's content."""
