"""Roots and parts: their weights, and the scan that scores all classes' windows together."""
