"""Providers take mail through relays, and report on it through webhooks. `registry.py` lists them all."""
