"""Finds the files that an SDF file names, on this machine only."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from nprim_models.errors import InputError, shortened
from nprim_sim_workers.worlds.sdf.markup import read_xml, text_of

BUILT_IN = Path(__file__).with_name("builtin")  # the models that nearly every Classic world includes
_PATH_VARIABLES = (
    "GZ_SIM_RESOURCE_PATH",
    "SDF_PATH",
    "GAZEBO_MODEL_PATH",
    "IGN_GAZEBO_RESOURCE_PATH",
    "GZ_FILE_PATH",
    "GAZEBO_RESOURCE_PATH",
    "ROS_PACKAGE_PATH",
)
_FUEL_HOSTS = ("fuel.gazebosim.org", "fuel.ignitionrobotics.org")  # one server's two names; Gazebo caches them apart
_FUEL_OWNER = "OpenRobotics"  # holds the models of Classic's database
_FUEL_URL = re.compile(
    r"(?P<model>https?://(?P<host>[^/]+)/+(?:\d+\.\d+/+)?(?P<owner>[^/]+)/+models/+(?P<name>[^/]+)"
    r"(?:/+(?P<version>\d+|tip))?)(?:/+files/+(?P<file>.+))?/*",
    re.IGNORECASE,
)
_NEWEST_SDF = (1, 12)  # that sdformat 16 reads


def locate(uri: str, naming: Iterable[Path]) -> Path | None:
    """Return the file or folder that a URI names. `naming` has the file that names it, then those that include that."""
    uri, folders = uri.strip(), [path.absolute().parent for path in naming]
    if url := _FUEL_URL.fullmatch(uri):
        models = list(_cached(url["host"], url["owner"], url["name"], url["version"]))
        if url["owner"].lower() == _FUEL_OWNER.lower():
            models.append(BUILT_IN / _plain(url["name"]))
        candidates: Iterable[Path] = (model / file for model in models for file in _spellings(url["file"] or ""))
    else:
        scheme, _, rest = uri.rpartition("://")
        if scheme not in ("", "file", "model", "package") or not rest.strip("/"):
            return None
        candidates = (path for spelling in _spellings(rest) for path in _candidates(scheme, spelling, folders))
    return next(filter(_is_resource, candidates), None)


def model_file(path: Path) -> Path:
    """Return the SDF file of a model's folder or `model.config`: the newest that can be read. Other files are kept."""
    if path.name == "model.config":
        path = path.parent
    if not path.is_dir():
        return path
    if not (config := path / "model.config").is_file():
        return path / "model.sdf"
    files = {
        tuple(map(int, re.findall(r"\d{1,9}", entry.get("version", "")))): text_of(entry, ".")
        for entry in reversed(read_xml(config).findall("sdf"))
    }
    readable = [version for version in files if version <= _NEWEST_SDF] or list(files)
    return path / (files[max(readable)] if files else "model.sdf")


def missing_error(path: Path, uris: Iterable[str]) -> InputError:
    """Return the one error that names all that is missing, each with the way to get it."""
    remedies = dict.fromkeys(_remedy(uri.strip(), path) for uri in uris)
    return InputError(f"{path} needs what is not on this machine, and nothing is downloaded: {'; '.join(remedies)}")


def _remedy(uri: str, beside: Path) -> str:
    if url := _FUEL_URL.fullmatch(uri):
        if url["file"] and (folder := locate(url["model"], [beside])):
            return f"{url['file']} (not in {folder})"
        return f"{unquote(url['name'])} (run: gz fuel download -u {shlex.quote(url['model'])})"
    scheme, _, rest = uri.rpartition("://")
    name = rest.strip("/").partition("/")[0]
    if scheme not in ("model", "package") or locate(f"{scheme}://{name}", [beside]):
        return f"{shortened(uri, 300)} (no such file)"
    advice = f"{scheme}://{shortened(name)} (add the folder that holds it to GZ_SIM_RESOURCE_PATH"
    if scheme == "package":
        return f"{advice})"
    guess = f"https://{_FUEL_HOSTS[0]}/1.0/{_FUEL_OWNER}/models/{shortened(name).replace('_', ' ')}"
    return f"{advice}, or for one of Gazebo's own models run: gz fuel download -u {shlex.quote(guess)})"


def _spellings(path: str) -> Iterable[str]:
    return dict.fromkeys([path, unquote(path), path.replace("\\", "/")])


def _is_resource(path: Path) -> bool:
    """A folder counts only if it is a model's, so that one which merely has the name hides nothing."""
    return any(map(os.path.isfile, (path, path / "model.config", path / "model.sdf")))


def _candidates(scheme: str, rest: str, folders: list[Path]) -> Iterator[Path]:
    """In order: relative to the file, on Gazebo's paths, near the file, in the user's caches, and built in."""
    if scheme in ("", "file"):
        yield folders[0] / rest
    else:
        rest = rest.lstrip("/")
    name, _, inside = rest.partition("/")
    for variable in _PATH_VARIABLES:
        yield from (Path(entry, rest) for entry in os.environ.get(variable, "").split(os.pathsep) if entry)
    for folder in folders:
        for near in (folder, *folder.parents[:2]):
            yield from (near / rest, near / "models" / rest)
    if scheme in ("", "file"):
        return
    for folder in (folders[0], *folders[0].parents):  # a model or package names itself; Fuel adds a version's folder
        if _plain((folder.parent if folder.name.isdigit() else folder).name) == _plain(name):
            yield folder / inside
    if scheme == "package":
        prefixes = os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)
        yield from (Path(prefix, "share", rest) for prefix in prefixes if prefix)
        return
    yield _home() / ".gazebo/models" / rest
    yield from (model / inside for model in _cached(_FUEL_HOSTS[0], _FUEL_OWNER, name, None))
    yield BUILT_IN / rest


def _cached(host: str, owner: str, name: str, version: str | None) -> Iterator[Path]:
    """The folders of a Fuel model, newest first. Each is CACHE/host/owner/models/name/version, in lower case."""
    chosen = [Path(path) for path in map(os.environ.get, ("GZ_FUEL_CACHE_PATH", "IGN_FUEL_CACHE_PATH")) if path]
    hosts = dict.fromkeys([host, *(_FUEL_HOSTS if host.lower() in _FUEL_HOSTS else ())])
    for cache in (*chosen, _home() / ".gz/fuel", _home() / ".ignition/fuel"):
        for alias in hosts:
            folders = [cache]
            for step in (alias, owner, "models", name):
                folders = [sub for folder in folders for sub in folder.glob("*") if _plain(sub.name) == _plain(step)]
            versions = [sub for folder in folders for sub in folder.glob("*") if sub.name.isdecimal()]
            for folder in sorted(versions, key=lambda sub: -int(sub.name)):
                if version in (None, "tip", "0", folder.name):
                    yield folder


def _plain(name: str) -> str:
    """Fuel ignores case, older caches keep it, and Classic's `oak_tree` is Fuel's `Oak Tree`."""
    return unquote(name).lower().replace(" ", "_")


def _home() -> Path:
    return Path(os.path.expanduser("~"))  # noqa: PTH111  Path's own raises for a user who has none.
