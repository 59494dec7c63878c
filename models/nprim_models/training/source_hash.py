"""Hashes a user's training code, so that a checkpoint is not resumed with code other than that which wrote it."""

import ast
import hashlib
import inspect
import site
import sys
from collections.abc import Iterator
from pathlib import Path
from types import CodeType


def module_sha256(name: str) -> str | None:
    """The hash of an imported module and of the user's modules that it imports, without comments and layout.

    The user's modules are those found from the same folder. It is None for a module with no file, as in a notebook.
    """
    file = Path(getattr(sys.modules.get(name), "__file__", None) or "")
    if file.suffix != ".py" or not file.is_file():
        return None
    root = file.resolve().parent
    while (root / "__init__.py").is_file():
        root = root.parent
    is_installed = str(root) in (*site.getsitepackages(), site.getusersitepackages())
    own = root / name.partition(".")[0] if is_installed else root  # beside an installed package lie all the others
    sources, waiting = dict[Path, str](), [file.resolve()]
    while waiting:
        if (file := waiting.pop()) not in sources:
            tree = ast.parse(file.read_bytes())
            sources[file] = ast.unparse(tree)
            waiting += [found for found in _imported_files(tree, file, root) if found.is_relative_to(own)]
    return _sha256(sorted(sources.values()))


def bytecode_sha256(cls: type) -> str:
    """The hash of a class with no source file: its methods, and what they name of their module's code and constants."""
    texts, seen, waiting = list[str](), set[int](), list[object]([cls])
    while waiting:
        if isinstance(item := waiting.pop(), int | float | str):
            texts.append(repr(item))
        if id(item) in seen or getattr(item, "__module__", None) != cls.__module__:
            continue
        seen.add(id(item))
        if isinstance(item, type):
            waiting += [*item.__bases__, *vars(item).values()]
        elif inspect.isfunction(item):
            texts.append(repr([value for value in item.__defaults__ or () if isinstance(value, int | float | str)]))
            for code in _with_nested(item.__code__):
                constants = [value for value in code.co_consts if not isinstance(value, CodeType)]
                texts.append(repr((code.co_code, code.co_names, constants)))
                waiting += [item.__globals__[name] for name in code.co_names if name in item.__globals__]
    return _sha256(texts)


def _imported_files(tree: ast.AST, file: Path, root: Path) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            paths = [root.joinpath(*alias.name.split(".")) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = (file.parents[node.level - 1] if node.level else root).joinpath(*(node.module or "").split("."))
            paths = [module, *(module / alias.name for alias in node.names)]
        else:
            continue
        yield from (found for path in paths for found in (Path(f"{path}.py"), path / "__init__.py") if found.is_file())


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for value in code.co_consts:
        if isinstance(value, CodeType):
            yield from _with_nested(value)


def _sha256(texts: list[str]) -> str:
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()
