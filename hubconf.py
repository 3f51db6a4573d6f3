"""The bundled models, for `torch.hub.load`."""

import hogdet


def person() -> hogdet.Model:
    """Upright people, with parts."""
    return hogdet.load("person")


def person_fast() -> hogdet.Model:
    """Upright people, with one cascaded root."""
    return hogdet.load("person-fast")


def voc2007() -> hogdet.Model:
    """Classes of PASCAL VOC2007, with parts."""
    return hogdet.load("voc2007")


globals()["person-fast"] = person_fast
