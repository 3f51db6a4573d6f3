"""Training Viola and Jones's boosted cascades."""
