"""The encoding of a text table: Unicode, or the Windows-1252 of Excel's plain CSV export."""

import math
import re
from pathlib import Path

import charset_normalizer

from face4d.utils.errors import DataError

ENCODINGS = {"utf_8": "utf-8-sig", "utf_16": "utf-16", "cp1252": "cp1252"}
"""The codec of each supported encoding, by priority. A short table has too little text to rank
them statistically."""
EXCERPT_MARGIN = 12
"""The number of characters that a message quotes on each side of a misdecoded one."""

_MOJIBAKE = re.compile(
    r"""
    # Another alphabet, such as that of Windows-1251: a word without an ASCII letter.
    [À-ÿ]{4} | (?<![^\W\d_]) (?![åäöæøéüÅÄÖÆØÉÜ×÷]+(?![^\W\d_]) | [àáèíóôúÀÁÈÍÓ]\b)
        [À-ÿ]+ (?![^\W\d_])
    # UTF-8 with an invalid byte elsewhere.
    | [ÂÃ][¡-¿] | â€ | ï»¿
    # Mac Roman or Windows-1250: a symbol or a capital in the position of an accented letter.
    | [ƒˆ˜‡Ÿ] | [A-Za-z][‰‹›‘§¿¾¡] | [A-Za-z][“”•™³¹][a-zà-ÿ] | (?<![\w.])[€£¯®†…‚][a-z]{2}
    | [a-z][ŠŒŽÐÑÒÕ] | [A-Z][ŠŒŽ][a-z] | \b[A-Z]Õ[A-Z][a-z] | \bŽ[b-df-hl-np-tx]
    # Mac Roman's ö, ú, ñ, ó and í, outside the contexts in which these characters are usual.
    | [^\W\daeiouyáéíóúýAEIOU]š[b-df-hj-np-tv-xz] | \Bœ(?![ui]) | (?<![Pp]r)[aeiouAEIOU]–[aeiou]
    | \b[A-Z][a-z]*—[a-z] | i—n\b | [A-Za-z][a-z](?<!qu|ll)’(?!(?:[stdm]|ll|re|ve)\b|h)[a-z]
    # Mac Roman's names in -ís, which cannot be told from a possessive.
    | \b[A-Z][a-z]*(?:[aeiou]|[aeiou][lrs])’s\b (?!\ (?!d[aeo]s?\b)[a-z])
    # Windows-1250's ć, č, ě and ř, in positions that æ, è, ì and ø do not have.
    | iæ\b | [a-z][ao]è | [a-z][aeiou]ø | ø[áí] | [A-Za-z]ì[a-z]
    """,  # noqa: RUF001
    re.VERBOSE,
)
"""Character sequences that Western text lacks, and other code pages give in Windows-1252."""


def detect_codec(path: Path, data: bytes) -> str:
    """Return the codec of a text table.

    Parameters
    ----------
    path
        The file, for error messages.
    data
        Its content.

    Returns
    -------
    str
        The codec of the first of `ENCODINGS` in which `data` is valid.

    Raises
    ------
    DataError
        If there is none, or `data` appears to be in another legacy code page.
    """
    matches = charset_normalizer.from_bytes(
        data, threshold=math.inf, cp_isolation=list(ENCODINGS), preemptive_behaviour=False
    )
    match = min(matches, key=lambda match: list(ENCODINGS).index(match.encoding), default=None)
    if match is None:
        raise DataError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252: save it as .xlsx or CSV UTF-8"
        )
    if match.encoding == "cp1252":
        _check_decoded_text(path, str(match))
    return ENCODINGS[match.encoding]


def _check_decoded_text(path: Path, text: str) -> None:
    """Refuse text that is implausible as Windows-1252, in which almost any bytes are valid."""
    if "\r" in text and "\n" not in text:
        raise DataError(
            f"{path} is not UTF-8, and has the line endings of a Macintosh CSV file, whose encoding"
            " is not Windows-1252: save it as .xlsx or CSV UTF-8"
        )
    for line_number, line in enumerate(text.splitlines(), 1):
        if not line.isascii() and (match := _MOJIBAKE.search(line)):
            excerpt = line[max(match.start() - EXCERPT_MARGIN, 0) : match.end() + EXCERPT_MARGIN]
            raise DataError(
                f"{path}, line {line_number}: the encoding is not UTF-8, and {excerpt!r} does not"
                " look like Windows-1252: save the file as .xlsx or CSV UTF-8"
            )
