"""The Azure Storage store."""
