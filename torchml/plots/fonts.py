"""Fonts for users' text in scripts that matplotlib's own font lacks, such as Chinese and Thai."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cache

from matplotlib.font_manager import findfont, findSystemFonts, fontManager, get_font

PLACEHOLDERS = "Last Resort"  # it has every character, as a box


def families(texts: Iterable[str], first: str = "DejaVu Sans") -> list[str]:
    """`first`, and after it the installed families that have the characters that it lacks."""
    lacking = {ord(character) for text in texts for character in text if character.isalpha()}
    lacking -= _characters(findfont(first))
    if lacking:
        _add_new_fonts()
    chosen = [first]
    regular = (font for font in fontManager.ttflist if font.style == "normal" and PLACEHOLDERS not in font.name)
    for font in sorted(regular, key=lambda font: ("Sans" not in font.name, font.name)):
        if not lacking:
            break
        if font.name not in chosen and (found := lacking & _characters(font.fname)):
            chosen.append(font.name)
            lacking -= found
    return chosen


@cache
def _add_new_fonts() -> None:
    """matplotlib lists the fonts once, and never sees one that is installed later."""
    for path in sorted(set(findSystemFonts()) - {font.fname for font in fontManager.ttflist}):
        with suppress(OSError, RuntimeError):  # such as a font of bitmaps
            fontManager.addfont(path)


@cache
def _characters(path: str) -> frozenset[int]:
    try:
        return frozenset(get_font(path).get_charmap())
    except (OSError, RuntimeError):  # matplotlib's list of fonts outlives their files
        return frozenset()
