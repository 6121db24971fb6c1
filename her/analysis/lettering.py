"""Makes a figure show users' text as it was typed."""

import functools
import re
from collections.abc import Iterable
from contextlib import suppress

from matplotlib import font_manager
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

from her.base.notices import warn

_STYLES = re.compile("serif|mono|bold|black|medium|light|thin|italic|oblique", re.IGNORECASE)


def show_as_typed(texts: Iterable[Text]) -> None:
    """Not as a formula, and with another installed font for the characters that its own lacks."""
    undrawn = set()
    for text in texts:
        text.set_parse_math(False)
        text.set_usetex(False)
        own = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
        lacking = [c for c in text.get_text() if c.isprintable() and not own.get_char_index(ord(c))]
        if families := [family for family in map(_family_with, lacking) if family]:
            text.set_fontfamily([*text.get_fontfamily(), *dict.fromkeys(families)])
        undrawn |= {character for character in lacking if not _family_with(character)}
    if undrawn:
        _warn_once("".join(sorted(undrawn)))


@functools.cache
def _family_with(character: str) -> str | None:
    # Not from matplotlib's list, which misses the fonts installed since it was made.
    for path in _installed_fonts():
        with suppress(OSError, RuntimeError):  # one that it cannot use, as of coloured emoji
            if (font := FT2Font(path)).get_char_index(ord(character)):
                font_manager.fontManager.addfont(path)
                return font.family_name
    return None


@functools.cache
def _installed_fonts() -> list[str]:
    """The plain styles first. A font of last resort has only boxes."""
    paths = [path for path in font_manager.findSystemFonts() if "lastresort" not in path.lower()]
    return sorted(paths, key=lambda path: (len(_STYLES.findall(path)), path))


@functools.cache
def _warn_once(characters: str) -> None:
    warn(
        f"No installed font has {characters}, so figures show boxes there. Install one that does, "
        "such as Noto Sans CJK for Chinese, Japanese and Korean."
    )
