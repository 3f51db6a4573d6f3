"""What a model's `info` says about the data that it learned from."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from hogdet.data.digests import DIGEST_LENGTH
from hogdet.data.sample import CategoryIds, Sample

Info = Mapping[str, Any]


def provenance(samples: Sequence[Sample], digests: Iterable[str], classes: Sequence[str]) -> dict[str, Any]:
    """The entries for the `info` of a model that learned these classes from these samples."""
    entries: dict[str, Any] = {"learned_images": "".join(sorted(set(digests)))}
    known = category_ids_of(samples)
    if ids := {name: known[name] for name in classes if name in known}:
        entries["category_ids"] = ids
    return entries


def category_ids_of(samples: Sequence[Sample]) -> CategoryIds:
    """The category ids of the COCO file that the samples come from, if they do."""
    return next((sample.category_ids for sample in samples if sample.category_ids), {})


def learned_images(info: Info) -> set[str] | None:
    """The digests of the images that a model, or any that was merged into it, learned from; None if none says."""
    packed = [text for some in _sources(info) if isinstance(text := some.get("learned_images"), str)]
    if not packed:
        return None
    return {text[start : start + DIGEST_LENGTH] for text in packed for start in range(0, len(text), DIGEST_LENGTH)}


def knows_all_images(info: Info) -> bool:
    """False if the model, or one that was merged into it, is imported or from before digests were kept."""
    return all("learned_images" in some or "merged" in some for some in _sources(info))


def learned_category_ids(info: Info) -> CategoryIds:
    """The id that each class had in its training annotations. Of merged classes that had one id, the first keeps it."""
    tables = [table for some in _sources(info) if isinstance(table := some.get("category_ids"), dict)]
    names: dict[int | str, str] = {}
    for table in tables:
        for name, category_id in table.items():
            names.setdefault(category_id, name)
    return {name: category_id for category_id, name in names.items()}


def _sources(info: Info) -> Iterator[Info]:
    yield info
    for merged in info.get("merged", ()):
        yield from _sources(merged)
