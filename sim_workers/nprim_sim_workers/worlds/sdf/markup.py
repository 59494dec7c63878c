"""Reads XML as leniently as Gazebo does, within limits, and the values in its elements.

Gazebo's parser takes any bytes, undeclared prefixes, `--` in comments, a bare `&`, and text before the declaration.
"""

import re
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from nprim_models.core.geometry import Array
from nprim_models.errors import InputError, shortened

MAX_ELEMENTS = 1_000_000  # of a world with its includes expanded; a large office has 15,000
_MAX_BYTES = 50 * 10**6  # of one file: about that many elements
_MAX_DEPTH = 60  # of one file's elements; sdformat recurses, and real files stay under 15
_SPECIAL = re.compile(
    r"<!\[CDATA\[.*?(?:]]>|\Z)|<!--.*?(?:-->|\Z)|<\?.*?(?:\?>|\Z)|&(?!#|(?:amp|lt|gt|quot|apos);)", re.S
)


def read_xml(path: Path) -> Element:
    """Return a file's root element, or raise `InputError`."""
    try:
        if (size := path.stat().st_size) > _MAX_BYTES:
            raise InputError(f"{path} has {size:,} bytes, and the limit is {_MAX_BYTES:,}")
        if not (size and path.is_file()):
            raise InputError(f"{path} is empty, or not a file")
        return parse_xml(path.read_bytes().decode("utf-8-sig", errors="replace"), path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def parse_xml(text: str, path: Path) -> Element:
    """Return the root element of the text of the file at `path`, or raise `InputError`."""
    builder, parser, depth = TreeBuilder(), expat.ParserCreate(), 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        if (depth := depth + 1) > _MAX_DEPTH:
            raise InputError(f"{path} nests its elements more than {_MAX_DEPTH} deep, which is the limit")
        builder.start(tag, attributes)

    def end(tag: str) -> None:
        nonlocal depth
        depth -= 1
        builder.end(tag)

    def refuse_entity(*_: object) -> None:
        raise InputError(f"{path} declares XML entities, which Gazebo does not expand")

    if text.count("<") - text.count("</") > MAX_ELEMENTS:
        raise InputError(f"{path} has more than {MAX_ELEMENTS:,} elements, which is the limit")
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, refuse_entity
    try:
        parser.Parse(_SPECIAL.sub(_well_formed, re.sub(r"[\0-\10\13\14\16-\37]", " ", text)), True)
    except expat.ExpatError as error:
        raise InputError(f"{path} is truncated, or not XML: {error}") from None
    return builder.close()


def _well_formed(match: re.Match[str]) -> str:
    """Comments and declarations leave their line breaks, so that an error names the right line."""
    if match[0] == "&":
        return "&amp;"
    return match[0] if match[0].startswith("<![") else "\n" * match[0].count("\n")


def text_of(parent: Element, tag: str) -> str:
    """Return a child's text, which is empty if there is no such child."""
    return (parent.findtext(tag) or "").strip()


def flag_of(parent: Element, tag: str, default: bool) -> bool:
    return text.lower() in ("true", "1") if (text := text_of(parent, tag)) else default


def number_of(parent: Element, tag: str, default: float) -> float:
    return float(numbers_of(parent, tag, default)[0])


def numbers_of(parent: Element, tag: str, *default: float) -> Array:
    """Return a child's numbers, or raise `InputError` unless they are finite and as many as the default has."""
    text = text_of(parent, tag)
    try:
        values = np.array(text.split() or default, float)
    except ValueError:
        values = np.empty(0)
    if len(values) != len(default) or not np.isfinite(values).all():
        wanted = "a number" if len(default) == 1 else f"{len(default)} numbers"
        raise InputError(f"<{parent.tag if tag == '.' else tag}> must hold {wanted}, not {shortened(text)!r}")
    return values


def set_child(parent: Element, tag: str, text: str) -> None:
    """Give an element one child with this tag, in place of any that it has."""
    child = Element(tag)
    child.text = text
    parent[:] = [child, *(other for other in parent if other.tag != tag)]
