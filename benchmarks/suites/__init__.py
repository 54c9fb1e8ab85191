"""The benchmarks. Each is a function that takes a `Plan` and adds its figures to a `Report`."""
