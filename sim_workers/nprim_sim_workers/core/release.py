"""Which code this is. A version number alone would not tell two checkouts apart.

Source is hashed by its syntax tree, so comments, docstrings, layout, the order of imports and the annotations of
functions do not count. The hash is the same on every version of Python that the project runs on.
"""

import ast
import hashlib
from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

_PACKAGES = ("nprim_models", "nprim_flight", "nprim_sim_workers")  # all that decides a flight
_IGNORED_FIELDS = frozenset({"ctx", "kind", "returns", "type_comment", "type_ignores"})  # of nodes; none alters a run
_DIGITS = 10  # of a hash: 40 bits, and short enough to read out


class Source(NamedTuple):
    sha256: str
    imports: frozenset[str]  # dotted names: modules, and what is taken from them


@cache
def release(modules: frozenset[str] | None = None) -> str:
    """The version, with a hash of these modules, or of all that can decide a flight."""
    return f"{version('neural-primitive')}+{hash_of(_files() if modules is None else modules)}"


def hash_of(modules: Iterable[str]) -> str:
    listing = "".join(f"{name} {_source_of(name).sha256}\n" for name in sorted(modules))
    return hashlib.sha256(listing.encode()).hexdigest()[:_DIGITS]


def reached_from(roots: Iterable[str], follows: Callable[[str, str], bool] = lambda *_: True) -> frozenset[str]:
    """These modules or whole packages, and all of ours that they import, however indirectly.

    `follows(importer, imported)` can leave an import out.
    """
    prefixes = tuple(f"{root}." for root in roots)
    waiting, found = [name for name in _files() if f"{name}.".startswith(prefixes)], set[str]()
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += [other for other in _source_of(name).imports if other in _files() and follows(name, other)]
    return frozenset(found)


def read_source(content: bytes) -> Source:
    """A file that is not valid Python counts by its bytes."""
    try:
        tree = ast.parse(content)
    except (SyntaxError, ValueError):
        return Source(hashlib.sha256(content).hexdigest(), frozenset())
    imports: list[str] = []
    text = _canonical(tree, imports) + " ".join(sorted(set(imports)))
    names = {entry.partition(" ")[0] for entry in imports}
    return Source(
        hashlib.sha256(text.encode()).hexdigest(), frozenset(names | {name.rpartition(".")[0] for name in names})
    )


def _canonical(node: Any, imports: list[str]) -> str:
    """Empty for what does nothing, and for an import, which goes into `imports`.

    Empty fields are left out, since later versions of Python add some.
    """
    if isinstance(node, list):
        return ",".join(filter(None, [_canonical(item, imports) for item in node]))
    if not isinstance(node, ast.AST):
        return ascii(node)
    if isinstance(node, ast.Import | ast.ImportFrom):
        package = f"{'.' * node.level}{node.module or ''}." if isinstance(node, ast.ImportFrom) else ""
        imports += [f"{package}{alias.name} {alias.asname}" for alias in node.names]
        return ""
    if isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        return ""
    if isinstance(node, ast.arg):
        return node.arg
    if isinstance(node, ast.JoinedStr):  # Python 3.12 puts empty strings among its parts
        node.values = [part for part in node.values if getattr(part, "value", None) != ""]
    fields = [
        f"{name}={text}"
        for name in node._fields
        if name not in _IGNORED_FIELDS
        and (value := getattr(node, name)) is not None
        and (text := _canonical(value, imports))
    ]
    return f"{type(node).__name__}({' '.join(fields)})"


@cache
def _source_of(module: str) -> Source:
    return read_source(_files()[module].read_bytes())


@cache
def _files() -> dict[str, Path]:
    """By module. An editor's backup or lock file is none."""
    files = {}
    for package in _PACKAGES:
        folder = Path(import_module(package).__path__[0])
        for file in folder.rglob("*.py"):
            parts = (package, *file.relative_to(folder).with_suffix("").parts)
            if all(part.isidentifier() for part in parts):
                files[".".join(parts).removesuffix(".__init__")] = file
    return files
