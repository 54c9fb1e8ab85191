"""Mail to a list, under a name: queueing it once for each address, following it, and stopping it."""
