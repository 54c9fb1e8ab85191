"""The SQL outbox, on SQLite and PostgreSQL."""
