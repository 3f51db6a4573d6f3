"""What the names of files and folders say: which split, which photo, which frame."""

import re
from functools import lru_cache

SPLIT_WORDS = {
    "train": ("trainval", "train", "training"),
    "val": ("val", "valid", "validation", "validate", "dev"),
    "test": ("test", "testing", "eval", "evaluation", "holdout", "heldout"),
}
_ROLES = {word: role for role, spellings in SPLIT_WORDS.items() for word in spellings}
_JOINED = re.compile(r"^mini|(set|data|images?|imgs?|labels?|list|annotations?)$")  # as in minival and testset
_ROBOFLOW = re.compile(r"(_(jpe?g|png|bmp|webp|tiff?))*\.rf\.\w+$")
_AUGMENTOR = re.compile(r".*_original_(.+)\.\w+_[0-9a-f-]{36}$")
_CHANGES = (
    "aug(mented|mentation)?|copy|[hv]?flip(ped)?(lr|ud|[hv])?|mirror(ed)?|rot(ated?|ation)?|blur(red)?|nois[ey]"
    "|bright(er|ness)?|dark(er)?|contrast|gamma|shear(ed)?|shift(ed)?|zoom(ed)?|jitter|orig(inal)?"
)
_CHANGE = rf"({_CHANGES})([-_ ]?\(?-?\d+\)?)?"
_CHANGE_AFTER = re.compile(rf"(?<=[^-_. ])([-_. ]+{_CHANGE})+$")
_CHANGE_BEFORE = re.compile(rf"^(copy of |{_CHANGE}[-_])+(?=.*[^\W\d_])|^({_CHANGES})[-_](?=.)")


def words(name: str) -> list[str]:
    """The runs of letters in a name, in lower case. `TestImages2` has two."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


@lru_cache(maxsize=4096)
def role_of(path: str) -> str:
    """`train`, `val` or `test`, by the last step of a path that speaks of one split; otherwise ""."""
    for step in reversed(path.split("/")):
        plain = re.sub("(?i)(hold|held)[-_ ]out", r"\1out", step)
        roles = {_ROLES.get(word) or _ROLES.get(_JOINED.sub("", word), "") for word in words(plain)} - {""}
        if roles == {"train", "val"}:
            return "train"
        if roles and "train" not in roles:
            return min(roles)  # test_dev is a test split
        if roles == {"train"}:
            return "train"
    return ""


def is_backgrounds(name: str) -> bool:
    """Whether a folder or list is named as one of images without objects."""
    return any(re.fullmatch(r"bg|negs?|negativ\w*|backgrounds?", word) for word in words(name))


def original_name(stem: str) -> str:
    """The name of the photo that an augmented copy was made from, in lower case."""
    name = _AUGMENTOR.sub(r"\1", _ROBOFLOW.sub("", stem.lower()))
    shorter = _CHANGE_BEFORE.sub("", _CHANGE_AFTER.sub("", name))
    # In dark_7 and room_dark_7 the number is the photo's, and in room7_dark_2 it is the copy's.
    numbers_the_copy = re.search(r"aug|copy|rot", name)
    return shorter if re.search(r"\d", shorter) or not re.search(r"\d", name) or numbers_the_copy else name


def natural(name: str) -> list[str]:
    """A key that sorts frame9 before frame10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
