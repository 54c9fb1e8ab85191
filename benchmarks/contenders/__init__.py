"""The systems that are measured. Each is imported only in a process of its own, the peers in their own environment."""
