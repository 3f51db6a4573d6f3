"""Optimisers that take tensors and give tensors, and know no model."""
