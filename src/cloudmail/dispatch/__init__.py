"""The worker: it leases mail from a store, calls a relay, and records the outcome."""
