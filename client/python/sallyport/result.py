"""How a run ended, and the check of that against its receipt."""

from __future__ import annotations

import dataclasses
import errno
import os
import signal
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

from . import files
from .base_errors import Error, VerificationError
from .files import File
from .locations import StrPath
from .receipt import Receipt
from .signing import PublicKeySource, sha256

_LIMIT_ARGUMENTS = {
    "wall_timeout": "timeout",
    "cpu_timeout": "cpu_time",
    "memory_limit": "memory",
    "output_limit": "output_limit",
}
# A result cannot hide one of these by leaving it out. The predicate's other fields are the receipt's own.
_RESULT_FIELDS = (
    *("run", "key", "outcome", "exit_code", "signal", "exec_errno", "exec_step", "killed_by", "output_truncated"),
    *("omitted", "omitted_count", "changes", "usage", "limits", "built_ahead", "cgroup", "controls", "denied"),
    *("network", "session", "sequence", "previous", "image", "failure", "unmatched"),
)


class _UsageTuple(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    memory_peak_bytes: int


class Usage(_UsageTuple):
    """Unpacks as three values, which programs rely on. `rss_peak_bytes` is None from a daemon that does not send it."""

    rss_peak_bytes: int | None = None

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, rss_peak_bytes={self.rss_peak_bytes})"


class Changes(NamedTuple):
    """What a program did to an overlay. The contents of added and changed files are in `Result.files`."""

    added: list[str]
    changed: list[str]
    deleted: list[str]
    complete: bool


class Observed(NamedTuple):
    """What the client itself saw of a run: SHA-256 digests, its payload, and the key that it expects on the receipt."""

    request: str  # only its first half, the id, for a command that was attached to
    stdin: tuple[str, ...]  # two, when the program closed its input while a write was on its way; none if attached
    handed_over: dict[str, str]  # of each whole stream that the caller read from, and so the result lacks
    receipt_key: bytes
    payload: bytes | None = None
    dropped_bytes: int = 0
    output_bytes: int | None = None  # all that was written, if some of it never came and so no digest can match


def _differing(ours: dict[str, Any], signed: dict[str, Any]) -> list[str]:
    return sorted(name for name in {*ours, *signed} if ours.get(name) != signed.get(name))


@dataclasses.dataclass(repr=False)
class Result:
    """Like subprocess.CompletedProcess. `fields` holds all that the daemon said but the bytes and the receipt."""

    args: list[str]
    fields: dict[str, Any]
    stdout_bytes: bytes
    stderr_bytes: bytes
    files: dict[str, File]
    _receipt: Any
    _observed: Observed
    _encoding: str | None
    _errors: str

    @property
    def id(self) -> str:
        return self._observed.request[:32]

    @property
    def outcome(self) -> str:
        return str(self.fields["outcome"])

    @property
    def exit_code(self) -> int | None:
        return self.fields.get("exit_code")

    @property
    def signal(self) -> int | None:
        return self.fields.get("signal")

    @property
    def killed_by(self) -> str | None:
        return self.fields.get("killed_by")

    @property
    def returncode(self) -> int:
        """The exit code; -N for signal N; -9 for a limit or a cancel; 127 not found; 126 cannot start; else 125."""
        if self.outcome == "exited" and self.exit_code is not None:
            return self.exit_code
        if self.outcome == "signaled" and self.signal:
            return -self.signal
        if self.outcome == "exec_failed":
            missing = self.fields.get("exec_errno") == errno.ENOENT and self.fields.get("exec_step") == "exec"
            return 127 if missing else 126
        return -signal.SIGKILL if self.outcome in (*_LIMIT_ARGUMENTS, "cancelled") else 125

    @property
    def stdout(self) -> Any:
        """Bytes, or text if the run asked for text."""
        return self._present(self.stdout_bytes)

    @property
    def stderr(self) -> Any:
        return self._present(self.stderr_bytes)

    @property
    def dropped_bytes(self) -> int:
        """How much of a detached command's or a terminal's output was lost because nobody read it in time."""
        return self._observed.dropped_bytes

    @property
    def unmatched(self) -> list[str]:
        """The patterns of `hide` and `protect` that named nothing in the workspace."""
        return [pattern for rule in self.fields.get("unmatched", ()) for pattern in rule.values()]

    @property
    def usage(self) -> Usage:
        usage = self.fields["usage"]
        figures = Usage(usage["wall_us"] / 1e6, usage["cpu_us"] / 1e6, usage["memory_peak_bytes"])
        figures.rss_peak_bytes = usage.get("rss_peak_bytes")
        return figures

    @property
    def denied(self) -> list[dict[str, Any]]:
        return list(self.fields.get("denied", ()))

    @property
    def omitted(self) -> list[dict[str, str]]:
        return list(self.fields.get("omitted", ()))

    @property
    def changes(self) -> Changes | None:
        changes = self.fields.get("changes")
        return Changes(*(changes[name] for name in Changes._fields)) if changes else None

    @property
    def receipt(self) -> Receipt:
        return Receipt(self._receipt, self._observed.payload)

    def describe(self) -> str:
        """How the run ended, in words that follow the program's name."""
        if self.outcome == "exited":
            return f"exited with {self.exit_code}"
        if self.outcome == "signaled":
            return f"was ended by signal {self.signal}"
        if self.outcome == "exec_failed":
            return f"did not start ({self.fields.get('exec_step')}: {os.strerror(self.fields.get('exec_errno') or 0)})"
        if self.outcome in _LIMIT_ARGUMENTS:
            return f"was killed ({self.outcome}); {_LIMIT_ARGUMENTS[self.outcome]}= raises that limit"
        return f"ended as {self.outcome}" + (f" by the {self.killed_by}" if self.killed_by else "")

    def check_returncode(self) -> None:
        if self.returncode != 0:
            raise RunFailed(self)

    def save_files(self, folder: StrPath, *, overwrite: bool = False) -> list[Path]:
        """Writes `files` beneath `folder` and nowhere else, never through a link. Returns the paths written."""
        return files.save(self.files, folder, overwrite=overwrite)

    def verify(self, key: PublicKeySource | None = None) -> Receipt:
        """Checks that the receipt is signed and describes the request that was sent and this result, to the byte.

        The key is `key`, else the client's `receipt_key`, else the one that the daemon gave in `hello`.
        """
        receipt, seen = self.receipt, self._observed
        request = seen.request + receipt.digests.get("request", "")[len(seen.request) :]
        receipt.verify(seen.receipt_key if key is None else key, request_sha256=request)

        digests = {"request": request, "stdout": sha256(self.stdout_bytes), "stderr": sha256(self.stderr_bytes)}
        digests |= seen.handed_over
        digests |= {f"files/{name}": sha256(file) for name, file in self.files.items()}
        stdin = receipt.digests.get("stdin", "")
        digests["stdin"] = stdin if stdin in seen.stdin or not seen.stdin else seen.stdin[0]
        if seen.output_bytes == sum(receipt.predicate.get(stream, 0) for stream in ("stdout", "stderr")):
            digests |= {stream: receipt.digests.get(stream, "") for stream in ("stdout", "stderr")}
        claimed = {**self.fields, "files": {name: file.executable for name, file in self.files.items()}}
        signed = {name: value for name, value in receipt.predicate.items() if name in {*claimed, *_RESULT_FIELDS}}
        signed["files"] = {name: file["executable"] for name, file in signed.get("files", {}).items()}
        differing = _differing(digests, receipt.digests) + _differing(claimed, signed)
        if differing:
            raise VerificationError(f"the receipt disagrees about {', '.join(map(repr, differing[:5]))}")
        return receipt

    def _present(self, data: bytes) -> bytes | str:
        if self._encoding is None:
            return data
        return data.decode(self._encoding, self._errors).replace("\r\n", "\n").replace("\r", "\n")

    def __repr__(self) -> str:
        return (
            f"Result(args={self.args!r:.200}, outcome={self.outcome!r}, returncode={self.returncode}, "
            f"stdout={self.stdout_bytes[:200]!r}, stderr={self.stderr_bytes[:200]!r})"
        )


class RunFailed(Error, subprocess.CalledProcessError):
    """With check=True: the program did not exit with 0."""

    __module__ = "sallyport.errors"  # its public name, for tracebacks and pickles

    def __init__(self, result: Result) -> None:
        subprocess.CalledProcessError.__init__(self, result.returncode, result.args, result.stdout, result.stderr)
        self.args = (result,)
        self.result = result

    def __str__(self) -> str:
        tail = self.result.stderr_bytes[-300:].decode(errors="replace").strip()
        return f"{self.result.args[0]} {self.result.describe()}" + (f"; stderr ends with {tail!r}" if tail else "")
