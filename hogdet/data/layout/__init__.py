"""Finding images, labels, splits and class lists in any folder. Formats only parse."""
