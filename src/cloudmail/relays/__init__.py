"""Relays hand mail to a provider, and translate its replies into three errors. They know no store."""
