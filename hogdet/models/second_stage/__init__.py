"""Scoring boxes again after suppression."""
