"""One parser for each annotation format, and what they share."""
