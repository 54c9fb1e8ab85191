"""Attachments that are stored apart from their mail: those behind download links, and those a campaign shares."""
