"""Enrolled speakers in SQLite."""
