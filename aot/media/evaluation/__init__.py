"""Tracking a benchmark's data set, and scoring it."""
