"""Writing and reading MIME."""
