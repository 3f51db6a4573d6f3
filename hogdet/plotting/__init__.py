"""Pictures of results, written to files. Nothing here needs a display or touches pyplot's state."""

from hogdet.plotting.boxes import plot_detections
from hogdet.plotting.curves import plot_det, plot_precision_recall, plot_recall_fppi

__all__ = ["plot_det", "plot_detections", "plot_precision_recall", "plot_recall_fppi"]
