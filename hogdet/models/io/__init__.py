"""Model files: our own, OpenCV's and voc-release5's."""
