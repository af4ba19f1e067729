"""The System: all that turns two recordings into a likelihood ratio and a decision."""
