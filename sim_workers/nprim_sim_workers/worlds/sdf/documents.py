"""An SDF file and all that it includes, as XML. They are gathered and checked before sdformat sees any of them.

Left to itself, sdformat follows an include that loops until the process crashes, and stops at the first missing model.
"""

import tempfile
from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, tostring

from nprim_models.errors import InputError, shortened
from nprim_sim_workers.worlds.sdf import library, resources
from nprim_sim_workers.worlds.sdf.markup import MAX_ELEMENTS, parse_xml, read_xml, set_child, text_of

_MAX_INCLUDES = 5000  # expanded, of one world; sdformat parses each anew
_MAX_NESTING = 16  # files that include one another; real models have up to four
_SHOWN_ERRORS = 2  # of sdformat's; the rest repeat the first for each enclosing element


class _Size(NamedTuple):
    """Of a file with its includes expanded."""

    elements: int
    includes: int
    nesting: int


class Documents:
    """The XML of a file and of all that it includes. The URIs of includes, meshes and heightmaps become paths.

    Attributes:
        path: The first file.
        trees: The `<sdf>` element of each file.
        files: Every file that was read.
    """

    def __init__(self, path: Path, needs_meshes: bool) -> None:
        """Gather the files, or raise `InputError`. It names missing meshes and heightmaps only if they are needed."""
        self.path = resources.model_file(path)
        self.trees: dict[Path, Element] = {}
        self.files: list[Path] = []
        self._needs_meshes = needs_meshes
        self._sizes: dict[Path, _Size] = {}
        self._found: dict[tuple[str, Path], Path | None] = {}
        self._missing: list[str] = []
        self._gather([self.path])
        if self._missing:
            raise resources.missing_error(self.path, self._missing)

    def load(self) -> Any:
        """Return the `sdformat.Root` of the trees as they are now, or raise `InputError`."""
        sdformat = library.sdformat()
        root, config = sdformat.Root(), sdformat.ParserConfig()
        config.set_unrecognized_elements_policy(sdformat.EnforcementPolicy.LOG)
        with tempfile.TemporaryDirectory(prefix="nprim-sdf-") as folder:
            copies = {str(path): Path(folder, f"{index}.sdf") for index, path in enumerate(self.trees)}
            for path, tree in deepcopy(self.trees).items():
                for include in [element for element in descendants(tree) if element.tag == "include"]:
                    set_child(include, "uri", str(copies[text_of(include, "uri")]))
                copies[str(path)].write_bytes(tostring(tree))
            try:
                with library.silenced():
                    root.load(str(copies[str(self.path)]), config)
            except sdformat.SDFErrorsException as failure:
                message = " ".join(dict.fromkeys(map(_described, failure.errors[:_SHOWN_ERRORS])))
                for original, copy in copies.items():
                    message = message.replace(str(copy), original)
                raise InputError(f"{self.path} is not valid SDF: {shortened(message, 800)}") from None
            except RuntimeError as failure:
                raise InputError(f"{self.path} is not valid SDF: {' '.join(str(failure).split())}") from None
        return root

    def _gather(self, chain: list[Path]) -> _Size:
        """Read the first file of the chain, which the others include in turn."""
        path = chain[0]
        if path in self._sizes:
            return self._sizes[path]
        if any(path.samefile(outer) for outer in chain[1:] if path.exists()):
            raise InputError(f"{self.path} has an include that loops: {' includes '.join(map(str, chain[::-1]))}")
        self._require_small(_Size(0, 0, len(chain)))
        self.trees[path] = tree = _read_sdf(path)
        self.files.append(path)
        size = _Size(sum(1 for _ in tree.iter()), 0, 1)
        for element in list(descendants(tree)):
            if element.tag == "include" and not text_of(element, "uri"):
                raise InputError(f"{path} has an <include> without a <uri>")
            if element.tag not in ("include", "mesh", "heightmap"):
                continue
            if element.tag == "mesh" and not text_of(element, "uri"):  # before SDF 1.4
                set_child(element, "uri", text_of(element, "filename"))
            if (found := self._resolve(element, chain)) and element.tag == "include":
                elements, includes, nesting = self._gather([found, *chain])
                size = _Size(size.elements + elements, size.includes + includes + 1, max(size.nesting, nesting + 1))
                self._require_small(size)
        self._sizes[path] = size
        return size

    def _resolve(self, element: Element, chain: list[Path]) -> Path | None:
        if not (uri := text_of(element, "uri")):
            element[:] = [child for child in element if child.tag != "uri"]
            return None
        if (uri, chain[0]) not in self._found:
            found = resources.locate(uri, chain)
            if found and (found / "model.config").is_file():
                self.files.append(found.resolve() / "model.config")
            self._found[uri, chain[0]] = found and resources.model_file(found.resolve())
        if found := self._found[uri, chain[0]]:
            set_child(element, "uri", str(found))
        elif element.tag == "include" or self._needs_meshes:
            self._missing.append(uri if "://" in uri else str(chain[0].parent / uri))
        return found

    def _require_small(self, size: _Size) -> None:
        if size.nesting > _MAX_NESTING:
            raise InputError(f"{self.path} nests its includes more than {_MAX_NESTING} deep, which is the limit")
        if size.includes > _MAX_INCLUDES:
            raise InputError(f"{self.path} expands to more than {_MAX_INCLUDES:,} includes, which is the limit")
        if size.elements > MAX_ELEMENTS:
            raise InputError(f"{self.path} expands to more than {MAX_ELEMENTS:,} elements, which is the limit")


def descendants(element: Element) -> Iterator[Element]:
    """Yield the elements within one, but not those within a plugin, which mean nothing to SDF."""
    for child in element:
        yield child
        if child.tag != "plugin":
            yield from descendants(child)


def _read_sdf(path: Path) -> Element:
    tree = read_xml(path)
    if any(element.tag.startswith("xacro:") for element in tree.iter()):
        raise InputError(f"{path} is a xacro template; expand it first, with `xacro FILE > NEW_FILE`")
    if tree.tag == "robot":
        return _from_urdf(tree, path)
    if tree.tag not in ("sdf", "gazebo"):
        raise InputError(f"{path} is not an SDF file: it starts with <{shortened(tree.tag)}>, not <sdf>")
    if tree.get("version") == "1.0" and tree.tag == "gazebo":
        raise InputError(f"{path} is SDF 1.0, which sdformat no longer reads; save it again from Gazebo Classic")
    return tree


def _from_urdf(robot: Element, path: Path) -> Element:
    sdformat = library.sdformat()
    root = sdformat.Root()
    try:
        with library.silenced():
            root.load_sdf_string(tostring(robot, encoding="unicode"))
            return parse_xml(root.to_string(), path)
    except sdformat.SDFErrorsException as failure:
        raise InputError(f"{path} is not valid URDF: {_described(failure.errors[0])}") from None


def _described(error: Any) -> str:
    """Without its line number, which is that of our copy."""
    place = f" (at {error.xml_path()})" if error.xml_path() else ""
    return " ".join(f"{error.message()}{place}".split())
