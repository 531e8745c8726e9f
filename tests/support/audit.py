"""Reading and altering a state folder's audit log, from the manual's description of it."""

import hashlib
import json

from .programs import run_cli


def segments(state_dir):
    return sorted((state_dir / "audit").glob("*.jsonl"))


def records(state_dir, kind=None):
    found = [json.loads(line) for path in segments(state_dir) for line in path.read_bytes().splitlines()]
    return [record for record in found if kind in (None, record["type"])]


def line_hash(line):
    return hashlib.sha256(line[: line.rindex(b',"hash":"')]).hexdigest()


def verify(state_dir, *arguments):
    """What `audit verify --json` finds, having checked that its exit status agrees."""
    done = run_cli("audit", "verify", "--state-dir", state_dir, "--json", *arguments)
    findings = json.loads(done.stdout)
    assert done.returncode == (0 if findings["ok"] else 1), done
    return findings


def assert_intact(state_dir):
    findings = verify(state_dir)
    assert findings["ok"], findings["problems"]
    return findings
