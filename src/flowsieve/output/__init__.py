"""Files, pages and figures for people."""
