"""Detectors as torch modules, and their files."""

from hogdet.models.components import Component, Parts, Regressor, Screen
from hogdet.models.detector import Detector, merge
from hogdet.models.files import load, save
from hogdet.models.templates import Category

__all__ = ["Category", "Component", "Detector", "Parts", "Regressor", "Screen", "load", "merge", "save"]
