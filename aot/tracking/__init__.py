"""One video's state, and the step that every front door calls."""
