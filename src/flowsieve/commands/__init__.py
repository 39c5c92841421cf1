"""What the `flowsieve` command calls."""
