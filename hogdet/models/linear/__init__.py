"""The scan of roots and parts: one table of windows and one bank of filters for all classes."""
