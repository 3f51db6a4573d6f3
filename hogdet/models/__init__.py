"""Detectors as torch modules, and their files."""

from hogdet.models.base import Model
from hogdet.models.categories import Category
from hogdet.models.components import Component, Parts, Regressor, Screen
from hogdet.models.detector import Detector
from hogdet.models.files import load, save
from hogdet.models.merging import merge

__all__ = ["Category", "Component", "Detector", "Model", "Parts", "Regressor", "Screen", "load", "merge", "save"]
