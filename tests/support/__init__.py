"""Real servers on loopback, and ways to make them misbehave.

Each is a plain context manager that needs no pytest, so chaos runs and benchmarks use them too.
"""
