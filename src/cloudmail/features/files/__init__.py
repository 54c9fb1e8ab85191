"""Attachments that are too large for a provider, and go as download links."""
