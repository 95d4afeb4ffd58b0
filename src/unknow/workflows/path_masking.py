"""Mask secrets in the paths and locations that outputs show."""

from collections.abc import Callable, Sequence
from functools import cache

from unknow.identity.target import Target
from unknow.leaks.detector import Detector
from unknow.text.credentials import MASK


def create_path_masker(targets: Sequence[Target]) -> Callable[[str], str]:
    """Create a function that sanitizes a path or location, such as a sheet name, for output.

    Args:
        targets: The targets whose secrets are masked.

    Returns:
        A cached function that masks the secrets in its argument and escapes bytes that are not UTF-8.
    """
    detector = Detector(
        [Target(name=target.name, secrets=target.secrets) for target in targets if target.secrets]
    )

    @cache
    def mask_path(text: str) -> str:
        characters = list(text.encode(errors="backslashreplace").decode())
        for start, end in detector.find_sensitive_spans("".join(characters)) if detector.targets else ():
            characters[start:end] = [MASK, *[""] * (end - start - 1)]
        return "".join(characters)

    return mask_path
