"""The SMTP relay."""
