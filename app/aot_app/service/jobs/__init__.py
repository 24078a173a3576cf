"""Uploaded videos, their labels, and the runs that make their masks."""
