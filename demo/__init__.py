"""The store and the worker behind `make console`."""
