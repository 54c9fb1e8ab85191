"""The message, its addresses, MIME, templates and the stored format. Knows no store and no relay."""
