"""Pipeline stages and longer studies, one a file."""
