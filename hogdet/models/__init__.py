"""Detectors as torch modules, and their files."""

from hogdet.models.base import Model
from hogdet.models.categories import Category
from hogdet.models.io.files import load, save
from hogdet.models.linear.components import Component, Parts, Regressor, Screen
from hogdet.models.linear.detector import Detector
from hogdet.models.merging import merge

__all__ = ["Category", "Component", "Detector", "Model", "Parts", "Regressor", "Screen", "load", "merge", "save"]
