"""What every benchmark runs on: processes, meters, the sink and the report."""
