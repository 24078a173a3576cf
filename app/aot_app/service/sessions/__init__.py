"""Live trackers, on a worker while in use and on disk while not."""
