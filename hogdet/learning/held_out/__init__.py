"""Learning from detections in held-out images, for any kind of model."""
