"""The commands, and the only code that imports Hydra."""
