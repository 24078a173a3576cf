"""The networks, their catalog and their checkpoints."""
