"""Tests of the encodings of text tables."""

from pathlib import Path

import pytest

import face4d
from face4d.dataset.text_encoding import detect_codec

NAMES = [
    "Zoë", "José", "Müller", "Köhler", "Määttä", "François", "Muñoz", "Søren", "Åsa", "Éloïse",
    "João", "Weiß", "Hélène", "Ibáñez", "Sánchez", "Björn", "Jürgen", "Núñez", "Gonçalves",
    "Øystein", "Özil", "Lefèvre", "Maître", "García", "López", "Léa", "Raúl", "O\u2019Brien",
]  # fmt: skip
SYMBOLS = [
    "€", "12 €", "5°C", "\u00b5m", "mm²", "3\u00d74", "±1", "½", "1º", "pre\u2013op",
    "patient\u2019s", "l\u2019œil", "cœur", "“smile”", "„Lächeln“", "wait…", "à gauche", "é",
    "Miloš", "Šimon", "Žiga", "Þór", "ação", "ÅÄÖ", "£5", "a — b", "Vectra®",
    "¿sí?", "1\u20132 days", "Bell\u2019s", "Anna\u2019s mother", "così", "Bjørn", "Suède",
]  # fmt: skip
CYRILLIC_WORDS = ["Иванов", "Пётр", "улыбка", "Ян", "Лев", "П1"]


def build_sheet(cell):
    return f"sequence,subject\na,{cell}\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_detect_codec_round_trips_supported_encodings(encoding):
    for cell in NAMES + SYMBOLS + ([] if encoding == "cp1252" else [*CYRILLIC_WORDS, "笑"]):
        data = build_sheet(cell).encode(encoding)
        assert data.decode(detect_codec(Path("a.csv"), data)) == build_sheet(cell)


@pytest.mark.parametrize(
    ("encoding", "cells"),
    [
        ("mac_roman", [*NAMES, "Luís", "Luís da Silva", "Solís", "Thaís Costa"]),
        ("cp1251", CYRILLIC_WORDS),
        ("cp1253", ["χαμόγελο"]),
        ("cp1250", ["Łukasz", "Wałęsa", "Petrović", "Kovač", "Dvořák", "Němec"]),
    ],
)
def test_detect_codec_refuses_other_code_pages(encoding, cells):
    for cell in cells:
        with pytest.raises(face4d.DataError, match=r"a\.csv.* as \.xlsx or CSV UTF-8"):
            pytest.fail(detect_codec(Path("a.csv"), build_sheet(cell).encode(encoding)) + cell)


def test_detect_codec_refuses_mixed_encodings():
    data = build_sheet("José").encode() + "b,Zoë\n".encode("cp1252")
    with pytest.raises(face4d.DataError, match=r"line 2: .*JosÃ©"):
        detect_codec(Path("a.csv"), data)


def test_detect_codec_refuses_legacy_encoding_with_macintosh_line_endings():
    data = build_sheet("país").replace("\n", "\r").encode("mac_roman")
    with pytest.raises(face4d.DataError, match="Macintosh"):
        detect_codec(Path("a.csv"), data)
