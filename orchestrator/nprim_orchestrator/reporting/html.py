"""Renders pages from templates, with users' text escaped."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, **values: Any) -> bytes:
    pages = Environment(loader=PackageLoader(__package__, "templates"), autoescape=True, undefined=StrictUndefined)
    return pages.get_template(f"{template}.html.jinja").render(**values).encode()
