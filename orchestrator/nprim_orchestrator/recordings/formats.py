"""The registry of recording formats, and the files that make up one recording."""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import zstandard

from nprim_models.errors import InputError
from nprim_orchestrator.recordings import captures, mcap_files, ros1_bags, sqlite_bags
from nprim_orchestrator.recordings.contents import Content, ReadingLog

_BAG_SUFFIXES = (".db3", ".mcap", ".db3.zstd", ".mcap.zstd")
_METADATA = "metadata.yaml"
_START_BYTES = 16  # the longest start of any format


def files_of(recording: Path) -> list[Path]:
    """Return a file itself, or the files of a ROS 2 bag's folder in their order."""
    folder = recording.parent if recording.name == _METADATA else recording
    if not recording.exists():
        raise InputError(f"recording {recording} does not exist")
    if recording.is_file() and folder == recording:
        return [recording]
    if not folder.is_dir():
        raise InputError(f"recording {recording} is neither a file nor a folder")
    files = [file for file in folder.iterdir() if file.name.endswith(_BAG_SUFFIXES) and file.is_file()]
    files = [file for file in files if not file.name.startswith(".") and file.with_suffix("") not in files]
    if not files:
        raise InputError(f"{folder} is a folder with no .db3 or .mcap file, so it is no ROS 2 bag; name one recording")
    parts = {file: re.fullmatch(r"(.*?)(?:_(\d+))?\.(?:db3|mcap)(?:\.zstd)?", file.name, re.DOTALL) for file in files}
    if len({part[1] for part in parts.values() if part}) > 1 and not (folder / _METADATA).exists():
        raise InputError(f"{folder} holds several recordings; name one of them, such as {min(files)}")
    return sorted(files, key=lambda file: (int(part[2] or 0) if (part := parts[file]) else 0, file.name))


def read_recording(recording: Path, log: ReadingLog) -> Iterator[Content]:
    """Yield all the points and IMU readings of a recording, as they stand in it. Damage is noted in `log`."""
    files = files_of(recording)
    if files != [recording]:
        _note_missing_files(files, log)
    for file in files:
        yield from _read_file(file, log)


def _note_missing_files(files: list[Path], log: ReadingLog) -> None:
    if not (metadata := files[0].with_name(_METADATA)).is_file():
        log.note(f"the bag has no {_METADATA}, so it may have been cut short")
        return
    listed = re.findall(r"([^\s/'\"\[,]+\.(?:db3|mcap))\b", metadata.read_text(encoding="utf-8", errors="replace"))
    for name in listed:
        if not any(file.name.removesuffix(".zstd").endswith(name) for file in files):
            log.note(f"the bag's file {name} is missing")


def _read_file(file: Path, log: ReadingLog) -> Iterator[Content]:
    with file.open("rb") as opened:
        start = opened.read(_START_BYTES)
    if read := next((read for starts, read in READERS.items() if start.startswith(starts)), None):
        yield from read(file, log)
    else:
        log.note(f"{file.name} is {'not an MCAP file, a pcap or a ROS bag' if start else 'empty'}")


def _read_compressed(file: Path, log: ReadingLog) -> Iterator[Content]:
    """ROS 2 can compress each file of a bag as a whole. SQLite can read only the unpacked one."""
    with tempfile.TemporaryDirectory() as folder:
        with zstandard.open(file, "rb") as packed, (path := Path(folder, file.stem)).open("wb") as unpacked:
            try:
                shutil.copyfileobj(packed, unpacked)
            except zstandard.ZstdError:
                log.note(f"{file.name} is damaged, and was read up to that place")
        yield from _read_file(path, log)


# By how a file starts, since names such as `walk.bag.active` and `walk.pcap1` are usual.
READERS: dict[bytes | tuple[bytes, ...], Callable[[Path, ReadingLog], Iterator[Content]]] = {
    mcap_files.START: mcap_files.read_mcap,
    (*captures.PCAP_STARTS, captures.PCAPNG_START): captures.read_capture,
    ros1_bags.START: ros1_bags.read_ros1_bag,
    sqlite_bags.START: sqlite_bags.read_sqlite_bag,
    zstandard.FRAME_HEADER: _read_compressed,
}
