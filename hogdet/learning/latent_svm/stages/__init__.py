"""The stages that train a detector of roots and parts."""
