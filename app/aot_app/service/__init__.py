"""The service behind the routes: its jobs, sessions, workers and storage."""
