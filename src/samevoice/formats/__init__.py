"""The files that samevoice reads and writes."""
