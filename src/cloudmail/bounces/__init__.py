"""Bounce and complaint mails: reading what they say, and fetching them from files or over IMAP."""
