"""The two programs. They parse, call and print."""
