"""Load a detector's folder, and judge flows or hosts with it."""
