"""Who runs a step: a worker in this process, or the same worker as a Ray actor."""
