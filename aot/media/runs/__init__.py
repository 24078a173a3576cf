"""From what a user says of some frames to a mask for each frame."""
