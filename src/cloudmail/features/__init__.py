"""What operators do and workers obey, each written once over the store protocols."""
