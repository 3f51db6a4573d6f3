"""The other libraries, set up to do the same work."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import skimage.feature
import torch
from torch import Tensor
from torchvision.ops import box_convert


def as_array(image: Tensor) -> np.ndarray:
    return image.permute(1, 2, 0).contiguous().numpy()


def opencv(images: list[Tensor]) -> Callable[[], object]:
    """`detectMultiScale` from full size down, at stride 8 and 10 levels an octave, on as many threads as torch."""
    cv2.setNumThreads(torch.get_num_threads())
    detector = cv2.HOGDescriptor()
    detector.setSVMDetector(cv2.HOGDescriptor_getDefaultPeopleDetector())
    arrays = [as_array(image) for image in images]
    return lambda: [detector.detectMultiScale(array, winStride=(8, 8), scale=2**0.1) for array in arrays]


def skimage_hog(image: Tensor) -> Callable[[], object]:
    array = as_array(image)
    return lambda: skimage.feature.hog(array, 9, (8, 8), (2, 2), channel_axis=2)


def skimage_lbp(image: Tensor) -> Callable[[], object]:
    """Only the codes of the three channels: scikit-image leaves their histograms to the user."""
    return lambda: [skimage.feature.local_binary_pattern(plane, 8, 1, "nri_uniform") for plane in image.numpy()]


def dlib_trainer(annotations: Path, model: Path) -> Callable[[], object]:
    """The settings of dlib's own example for these faces."""
    import dlib

    options = dlib.simple_object_detector_training_options()
    options.add_left_right_image_flips, options.C, options.num_threads = True, 5, torch.get_num_threads()
    return lambda: dlib.train_simple_object_detector(str(annotations), str(model), options)


def dlib_detector(model: Path, images: list[Tensor]) -> Callable[[], object]:
    """It enlarges the images twice over, as it did for training, and shrinks them by 5/6 a level."""
    import dlib

    detector, arrays = dlib.simple_object_detector(str(model)), [as_array(image) for image in images]
    return lambda: [detector(array, 1) for array in arrays]


def opencv_cascade(
    path: Path, images: list[Tensor], *arguments: object, **options: object
) -> Callable[[], list[Tensor]]:
    """`detectMultiScale`, with its defaults unless told otherwise, giving xyxy boxes."""
    cv2.setNumThreads(torch.get_num_threads())
    cascade, arrays = cv2.CascadeClassifier(str(path)), [as_array(image) for image in images]

    def detect(array: np.ndarray) -> Tensor:
        found = cascade.detectMultiScale(cv2.cvtColor(array, cv2.COLOR_RGB2GRAY), *arguments, **options)
        return box_convert(torch.tensor(found).view(-1, 4).float(), "xywh", "xyxy")

    return lambda: [detect(array) for array in arrays]
