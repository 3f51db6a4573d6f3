"""Resampling images into levels, and packing the levels' cells into one plane."""
