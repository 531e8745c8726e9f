"""Run untrusted programs in Sallyport sandboxes.

with sallyport.Client() as client:
    print(client.run(["python3", "-c", "print(6*7)"], timeout=2, memory="256M", text=True).stdout)
"""

from subprocess import DEVNULL, PIPE

from .async_client import AsyncClient
from .async_files import AsyncFiles, AsyncWatch, Event
from .async_forward import AsyncForward
from .async_run import AsyncRun, Output
from .async_session import AsyncSession
from .client import Client
from .errors import (
    AuditUnavailable,
    BadImage,
    BadSignature,
    Busy,
    Cancelled,
    ConnectionLost,
    DaemonUnavailable,
    EnforcementUnavailable,
    Error,
    Expired,
    Forbidden,
    ImageFailed,
    InvalidRequest,
    NotYetValid,
    ProtocolError,
    PullFailed,
    QuotaExceeded,
    Refused,
    Replayed,
    ResultLost,
    Revoked,
    RunFailed,
    ScopeDenied,
    SessionDisturbed,
    SessionEnded,
    SessionPaused,
    SetupError,
    ShuttingDown,
    StdinClosed,
    TooLarge,
    UnknownImage,
    UnknownKey,
    UnknownRun,
    UnknownSession,
    VerificationError,
    WrongAudience,
)
from .files import File
from .history import History, verify_session
from .image import Image, Storage
from .pair import Pair
from .receipt import Receipt
from .request import Request
from .result import Changes, Result, Usage
from .run import Run
from .session import Files, Forward, Session, Watch
from .tree import Entry

__version__ = "0.1.0"

__all__ = [
    "DEVNULL",
    "PIPE",
    "AsyncClient",
    "AsyncFiles",
    "AsyncForward",
    "AsyncRun",
    "AsyncSession",
    "AsyncWatch",
    "AuditUnavailable",
    "BadImage",
    "BadSignature",
    "Busy",
    "Cancelled",
    "Changes",
    "Client",
    "ConnectionLost",
    "DaemonUnavailable",
    "EnforcementUnavailable",
    "Entry",
    "Error",
    "Event",
    "Expired",
    "File",
    "Files",
    "Forbidden",
    "Forward",
    "History",
    "Image",
    "ImageFailed",
    "InvalidRequest",
    "NotYetValid",
    "Output",
    "Pair",
    "ProtocolError",
    "PullFailed",
    "QuotaExceeded",
    "Receipt",
    "Refused",
    "Replayed",
    "Request",
    "Result",
    "ResultLost",
    "Revoked",
    "Run",
    "RunFailed",
    "ScopeDenied",
    "Session",
    "SessionDisturbed",
    "SessionEnded",
    "SessionPaused",
    "SetupError",
    "ShuttingDown",
    "StdinClosed",
    "Storage",
    "TooLarge",
    "UnknownImage",
    "UnknownKey",
    "UnknownRun",
    "UnknownSession",
    "Usage",
    "VerificationError",
    "Watch",
    "WrongAudience",
    "verify_session",
]
