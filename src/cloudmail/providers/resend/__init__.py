"""The Resend relay."""
