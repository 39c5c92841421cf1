"""Load a detector's folder and score flows with it."""
