"""Run untrusted programs in Sallyport sandboxes.

with sallyport.Client() as client:
    print(client.run(["python3", "-c", "print(6*7)"], timeout=2, memory="256M", text=True).stdout)
"""

from subprocess import DEVNULL, PIPE

from .async_client import AsyncClient
from .async_run import AsyncRun, Output
from .client import Client, Run
from .errors import (
    AuditUnavailable,
    BadSignature,
    Busy,
    Cancelled,
    ConnectionLost,
    DaemonUnavailable,
    EnforcementUnavailable,
    Error,
    Expired,
    Forbidden,
    InvalidRequest,
    NotYetValid,
    ProtocolError,
    Refused,
    Replayed,
    ResultLost,
    Revoked,
    RunFailed,
    ScopeDenied,
    SetupError,
    ShuttingDown,
    StdinClosed,
    TooLarge,
    UnknownKey,
    UnknownRun,
    VerificationError,
    WrongAudience,
)
from .files import File
from .receipt import Receipt
from .result import Changes, Result, Usage

__version__ = "0.1.0"

__all__ = [
    "DEVNULL",
    "PIPE",
    "AsyncClient",
    "AsyncRun",
    "AuditUnavailable",
    "BadSignature",
    "Busy",
    "Cancelled",
    "Changes",
    "Client",
    "ConnectionLost",
    "DaemonUnavailable",
    "EnforcementUnavailable",
    "Error",
    "Expired",
    "File",
    "Forbidden",
    "InvalidRequest",
    "NotYetValid",
    "Output",
    "ProtocolError",
    "Receipt",
    "Refused",
    "Replayed",
    "Result",
    "ResultLost",
    "Revoked",
    "Run",
    "RunFailed",
    "ScopeDenied",
    "SetupError",
    "ShuttingDown",
    "StdinClosed",
    "TooLarge",
    "UnknownKey",
    "UnknownRun",
    "Usage",
    "VerificationError",
    "WrongAudience",
]
