"""The arguments of `run` and `start`, turned into a scope and a task, and those of `session`."""

from __future__ import annotations

import codecs
import functools
import inspect
import os
import subprocess
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from . import files as file_sources
from .files import FileSource
from .image import Image
from .locations import StrPath
from .signing import encode
from .units import Duration, Size, count, duration_ms, size_bytes

if TYPE_CHECKING:
    from typing_extensions import Concatenate, ParamSpec

    _Arguments = ParamSpec("_Arguments")
_Self = TypeVar("_Self")
_Built = TypeVar("_Built")
_Returned = TypeVar("_Returned")

_INLINE_INPUT_MAX_BYTES = 1 << 20
_INLINE_OUTPUT_MAX_BYTES = 8 << 20  # with the default collect limit, what one result can hold


def listed(items: Any) -> list[Any]:
    """One string or path stands for a list of one, rather than of its characters."""
    return [items] if isinstance(items, (str, bytes, int, os.PathLike)) else list(items)


def _text(name: str, value: Any) -> str:
    if not isinstance(value, (str, bytes, os.PathLike)):
        raise TypeError(f"{name}: must be text or a path, not {type(value).__name__}")
    text = os.fsdecode(value)
    if "\0" in text or text.encode(errors="replace").decode() != text:
        raise ValueError(f"{name}: must be UTF-8 with no NUL")
    return text


def _host_folder(name: str, path: StrPath) -> str:
    if not os.fspath(path):
        raise ValueError(f"{name}: the path is empty")
    return os.path.realpath(_text(name, path))


def _mount(name: str, source: StrPath, target: StrPath | None = None) -> dict[str, str]:
    mount = {"path": _host_folder(name, source)}
    if target is not None:
        mount["target"] = _text(name, target)
    elif os.path.islink(source) and os.path.isfile(source):  # programs look for a file under the name it is known by
        folder, file = os.path.split(_text(name, source))
        mount["target"] = os.path.join(os.path.realpath(folder), file)
    return mount


def _mounts(name: str, mounts: Iterable[StrPath] | Mapping[Any, StrPath]) -> list[dict[str, str]]:
    if isinstance(mounts, Mapping):
        return [_mount(name, source, _text(name, target)) for source, target in mounts.items()]
    return [_mount(name, source) for source in listed(mounts)]


def _workspace_at(path: StrPath) -> str:
    """A relative path means the place that it has on the host."""
    text = _text("workspace_at", path)
    return text if os.path.isabs(text) else _host_folder("workspace_at", text)


def _network(allow: list[str], connect: list[int], bind: list[int]) -> dict[str, Any]:
    if allow and (connect or bind):
        raise ValueError("allow cannot be combined with connect_ports or bind_ports: they are different network modes")
    if allow:
        return {"mode": "proxy", "hosts": allow}
    return {"mode": "ports", "connect": connect, "bind": bind} if connect or bind else {}


def _secret_names(secrets: Iterable[str]) -> list[str]:
    if isinstance(secrets, Mapping):
        raise TypeError("secrets: give only names here; their hosts go in the grant, as in standalone(secrets=...)")
    return [_text("secrets", name) for name in listed(secrets)]


def _system(image: str | Image | None, user: str | None, disk: Size | None) -> dict[str, Any]:
    """An empty name or a size of 0 is sent, for the daemon to refuse: it must not mean the default."""
    fields = {
        "image": None if image is None else image.digest if isinstance(image, Image) else _text("image", image),
        "user": None if user is None else _text("user", user),
        "disk_bytes": None if disk is None else size_bytes("disk", disk),
    }
    return {name: value for name, value in fields.items() if value is not None}


def terminal_size(size: object) -> dict[str, int]:
    size = (24, 80) if size is True else size
    if not isinstance(size, (tuple, list)) or len(size) != 2:
        raise ValueError(f"terminal: must be True or (rows, columns), not {size!r}")
    rows, columns = (size.lines, size.columns) if isinstance(size, os.terminal_size) else size
    return {"rows": count("rows", rows), "columns": count("columns", columns)}


def _without_empty(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}


class Request:
    """What to run and what it may reach, not yet signed. docs/python.md describes each argument."""

    def __init__(
        self,
        args: StrPath | Sequence[StrPath],
        *,
        input: bytes | str | None = None,
        stdin: int | None = None,
        capture_output: Literal[True] = True,
        shell: bool = False,
        text: bool = False,
        encoding: str | None = None,
        errors: str | None = None,
        env: Mapping[str, str] | None = None,
        cwd: StrPath | None = None,
        check: bool = False,
        terminal: bool | tuple[int, int] = False,
        files: Mapping[str, FileSource] | None = None,
        collect: Iterable[str] = (),
        workspace: StrPath | None = None,
        workspace_mode: Literal["rw", "ro", "overlay"] | None = None,
        workspace_at: StrPath | None = None,
        hide: StrPath | Iterable[StrPath] = (),
        protect: StrPath | Iterable[StrPath] = (),
        guard: bool = False,
        mounts: Iterable[StrPath] | Mapping[Any, StrPath] = (),
        writable_mounts: Iterable[StrPath] | Mapping[Any, StrPath] = (),
        root: StrPath | None = None,
        image: str | Image | None = None,
        user: str | None = None,
        disk: Size | None = None,
        allow: Iterable[str] = (),
        secrets: Iterable[str] = (),
        connect_ports: Iterable[int] = (),
        bind_ports: Iterable[int] = (),
        syscalls: Literal["default", "debug"] | None = None,
        timeout: Duration | None = None,
        cpu_time: Duration | None = None,
        memory: Size | None = None,
        processes: int | None = None,
        output_limit: Size | None = None,
        collect_limit: Size | None = None,
        collect_files: int | None = None,
        file_size: Size | None = None,
        scratch: Size | None = None,
        open_files: int | None = None,
        stack: Size | None = None,
        address_space: Size | None = None,
    ) -> None:
        if not capture_output:
            raise ValueError("capture_output: output is always captured; start() gives it as it is written")
        if stdin not in (None, subprocess.PIPE, subprocess.DEVNULL):
            raise ValueError("stdin: must be PIPE or DEVNULL; give a file's contents as input")
        if stdin is not None and input is not None:
            raise ValueError("stdin and input cannot both be given")
        if workspace_mode and workspace is None:
            raise ValueError("workspace_mode needs a workspace")
        self.args = [*(["sh", "-c"] if shell else []), *(_text("args", word) for word in listed(args))]
        self.check = check
        self.live_stdin = stdin == subprocess.PIPE
        self._has_keyboard = terminal is not False and stdin is None and input is None
        self.encoding = codecs.lookup(encoding or "utf-8").name if text or encoding or errors else None
        self.errors = errors or "replace"
        self.input = b"" if input is None else self.input_bytes(input)
        self.streams_input = len(self.input) > _INLINE_INPUT_MAX_BYTES

        asked: list[tuple[str, str, Callable[[str, Any], int], object]] = [
            ("wall_ms", "timeout", duration_ms, timeout),
            ("cpu_ms", "cpu_time", duration_ms, cpu_time),
            ("memory_bytes", "memory", size_bytes, memory),
            ("processes", "processes", count, processes),
            ("output_bytes", "output_limit", size_bytes, output_limit),
            ("collect_bytes", "collect_limit", size_bytes, collect_limit),
            ("collect_files", "collect_files", count, collect_files),
            ("file_bytes", "file_size", size_bytes, file_size),
            ("scratch_bytes", "scratch", size_bytes, scratch),
            ("open_files", "open_files", count, open_files),
            ("stack_bytes", "stack", size_bytes, stack),
            ("address_space_bytes", "address_space", size_bytes, address_space),
        ]
        limits = {field: parse(name, value) for field, name, parse, value in asked if value is not None}
        writable = [{**mount, "mode": "rw"} for mount in _mounts("writable_mounts", writable_mounts)]
        scope: dict[str, Any] = {
            "limits": limits,
            "workspace_at": workspace_at is not None and _workspace_at(workspace_at),
            "mounts": _mounts("mounts", mounts) + writable,
            "root": root is not None and _host_folder("root", root),
            "network": _network(listed(allow), listed(connect_ports), listed(bind_ports)),
            "secrets": _secret_names(secrets),
            "hide": [_text("hide", path) for path in listed(hide)],
            "protect": [_text("protect", path) for path in listed(protect)],
            "guard": bool(guard),
            "syscalls": syscalls,
        }
        if workspace is not None:
            scope["workspace"] = {"path": _host_folder("workspace", workspace), "mode": workspace_mode or "rw"}
        self.scope = _without_empty(scope) | _system(image, user, disk)

        loaded = {_text("files", name): file_sources.load(name, source) for name, source in (files or {}).items()}
        task = {
            "env": {_text("env", name): _text(f"env[{name!r}]", value) for name, value in (env or {}).items()},
            "cwd": cwd is not None and _text("cwd", cwd),
            "terminal": terminal is not False and terminal_size(terminal),
            "stdin": not self.streams_input and encode(self.input),
            "stream_stdin": self.live_stdin or self.streams_input,
            # Streamed output takes no room in the result, so neither limit eats into the other.
            "stream_output": limits.get("output_bytes", 0) > _INLINE_OUTPUT_MAX_BYTES or "collect_bytes" in limits,
            "files": {name: {"data": encode(file), "executable": file.executable} for name, file in loaded.items()},
            "collect": [_text("collect", pattern) for pattern in listed(collect)],
        }
        self.task: dict[str, Any] = {"argv": self.args, **_without_empty(task)}

    def stream(self) -> Request:
        """Makes its output come as it is written, and leaves a terminal open to be typed on."""
        self.task["stream_output"] = True
        if self._has_keyboard:
            self.live_stdin = self.task["stream_stdin"] = True
        return self

    def input_bytes(self, data: bytes | str) -> bytes:
        if isinstance(data, str):
            return data.encode(self.encoding or "utf-8")
        if not isinstance(data, (bytes, bytearray, memoryview)):
            raise TypeError(f"input: must be bytes or text, not {type(data).__name__}")
        return bytes(data)

    def host_folders(self) -> list[str]:
        folders = [self.scope.get("workspace", {}).get("path"), self.scope.get("root")]
        return [folder for folder in folders if folder] + [mount["path"] for mount in self.scope.get("mounts", ())]


class Opening:
    """The session to open. Its scope is a run's; `env`, `cwd` and most limits are defaults for its commands."""

    def __init__(
        self,
        *,
        name: str | None = None,
        ttl: Duration | None = None,
        labels: Mapping[str, str] | None = None,
        env: Mapping[str, str] | None = None,
        cwd: StrPath | None = None,
        workspace: StrPath | None = None,
        workspace_mode: Literal["rw", "ro", "overlay"] | None = None,
        workspace_at: StrPath | None = None,
        hide: StrPath | Iterable[StrPath] = (),
        protect: StrPath | Iterable[StrPath] = (),
        guard: bool = False,
        mounts: Iterable[StrPath] | Mapping[Any, StrPath] = (),
        writable_mounts: Iterable[StrPath] | Mapping[Any, StrPath] = (),
        root: StrPath | None = None,
        image: str | Image | None = None,
        user: str | None = None,
        disk: Size | None = None,
        allow: Iterable[str] = (),
        secrets: Iterable[str] = (),
        connect_ports: Iterable[int] = (),
        bind_ports: Iterable[int] = (),
        syscalls: Literal["default", "debug"] | None = None,
        timeout: Duration | None = None,
        cpu_time: Duration | None = None,
        memory: Size | None = None,
        processes: int | None = None,
        output_limit: Size | None = None,
        collect_limit: Size | None = None,
        collect_files: int | None = None,
        file_size: Size | None = None,
        scratch: Size | None = None,
        open_files: int | None = None,
        stack: Size | None = None,
        address_space: Size | None = None,
    ) -> None:
        shared = {word: value for word, value in locals().items() if word not in ("self", "name", "ttl", "labels")}
        self.request = Request([], **shared)
        fields: dict[str, Any] = {
            "name": None if name is None else _text("name", name),
            "ttl_ms": None if ttl is None else duration_ms("ttl", ttl),
            "labels": {_text("labels", key): _text(f"labels[{key!r}]", text) for key, text in (labels or {}).items()},
            "env": self.request.task.get("env"),
            "cwd": self.request.task.get("cwd"),
        }
        self.fields: dict[str, Any] = {
            "action": "open",
            **{field: value for field, value in fields.items() if value is not None},
        }


def arguments_of(
    build: Callable[_Arguments, _Built],
) -> Callable[[Callable[[_Self, _Built], _Returned]], Callable[Concatenate[_Self, _Arguments], _Returned]]:
    """Gives a method that takes a Request the arguments of Request itself, for callers, type checkers and help()."""

    def decorate(method: Any) -> Any:
        @functools.wraps(method)
        def call(self: Any, /, *args: Any, **options: Any) -> Any:
            return method(self, build(*args, **options))

        signature = inspect.signature(vars(build)["__init__"])
        call.__dict__["__signature__"] = signature.replace(return_annotation=method.__annotations__["return"])
        return call

    return decorate
