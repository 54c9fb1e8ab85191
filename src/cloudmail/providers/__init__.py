"""Relays hand mail to a provider, and sort its refusals into the errors of `errors.py`. They know no store."""
