"""Hydra configs, installed as hogdet.conf."""
