"""From packets to flows."""
