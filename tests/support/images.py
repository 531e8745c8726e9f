"""Images through the socket, and the store as it lies in a state folder."""

import functools
import json
import re
import shutil
import subprocess
from pathlib import Path

from .archives import directory, file, oci_archive, symlink, tar
from .client import Refusal, Run, unb64
from .schemas import validator
from .waiting import wait_until

CHUNK_BYTES = 512 * 1024
APPLETS = "cat chmod dd echo find grep head id ln ls mkdir mv pwd readlink rm sh sleep stat sync test touch true"


@functools.cache
def base_layer():
    """A root file system of the host's busybox, and of its libraries if it has any."""
    busybox = Path(shutil.which("busybox"))
    linked = subprocess.run(["ldd", busybox], capture_output=True, text=True, check=False).stdout
    return tar(
        *(directory(name) for name in ("bin", "etc", "opt")),
        file("bin/busybox", busybox.read_bytes(), mode=0o755),
        *(file(path[1:], Path(path).read_bytes(), mode=0o755) for path in re.findall(r"(/\S+) \(", linked)),
        *(symlink(f"bin/{name}", "busybox") for name in APPLETS.split()),
        file("etc/passwd", "root:x:0:0::/root:/bin/sh\n"),
    )


def image_of(*entries, **settings):
    """An archive of the base layer, and of one more if there are entries. `settings` are Env, WorkingDir and User."""
    return oci_archive([base_layer(), *([tar(*entries)] if entries else [])], compression="plain", settings=settings)


def predicate(receipt):
    return json.loads(unb64(receipt["payload"]))["predicate"]


class Job(Run):
    """An import, an export or a snapshot in flight."""

    method = "image"

    def send(self, archive, eof=True):
        """Stops at the first refusal, which the result then explains."""
        try:
            for start in range(0, len(archive), CHUNK_BYTES):
                self.write(archive[start : start + CHUNK_BYTES])
            self.write(eof=eof)
        except Refusal as refusal:
            assert refusal.reason in ("STDIN_CLOSED", "UNKNOWN_RUN"), refusal
        return self

    def result(self):
        result = super().result()
        validator("result").validate(result)
        validator("receipt").validate(json.loads(unb64(result["receipt"]["payload"])))
        assert ("image" in result) != ("failure" in result)
        return result

    def image(self):
        result = self.result()
        assert "image" in result, result["failure"]
        return result["image"]

    def failure(self):
        return self.result()["failure"]


class Images:
    """The method `image`, on one connection."""

    def __init__(self, client):
        self.client = client

    def start(self, action, name, **fields):
        return Job(self.client, self.client.action(action, name=name, **fields))

    def add(self, name, archive=None):
        return self.start("import", name).send(archive or image_of()).image()

    def snapshot(self, session, name):
        return self.start("snapshot", name, session=session.id).image()

    def export(self, name):
        job = self.start("export", name)
        job.image()
        return job.output()

    def act(self, action, **fields):
        answer = self.client.call("image", self.client.action(action, **fields))
        validator("image").validate(answer)
        return answer

    def refused(self, action, **fields):
        return self.client.call_refused("image", self.client.action(action, **fields))

    def remove(self, name):
        return self.act("remove", name=name)

    def names(self):
        return [image["name"] for image in self.act("images")["images"]]

    def used_bytes(self):
        return self.act("images")["storage"]["used_bytes"]


def stored(daemon, part):
    """The entries of `layers`, `drafts`, `disks`, `records` or `sessions`."""
    return sorted((daemon.state_dir / "images" / part).iterdir())


def wait_stored(daemon, **counts):
    """Until each part of the store has that many entries, and the parts not named have none."""

    def found():
        parts = ("layers", "drafts", "disks", "records", "sessions")
        return {part: count for part in parts if (count := sum(path.name != "new" for path in stored(daemon, part)))}

    try:
        wait_until(lambda: found() == counts, timeout=30)
    except AssertionError:
        assert found() == counts


def loop_devices(daemon):
    """Those that hold a disk of this daemon's."""
    devices = []
    for path in Path("/sys/block").glob("loop*"):
        try:
            if str(daemon.state_dir) in (path / "loop/backing_file").read_text():
                devices.append(path.name)
        except OSError:
            continue
    return devices


def history(daemon, session):
    """The predicates of a session's receipts, oldest first, once `sallyport verify` has accepted their chain."""
    receipts = session.act("receipts")["receipts"][::-1]
    lines = "".join(json.dumps(receipt) + "\n" for receipt in receipts)
    done = daemon.cli("verify", "-", "--key", daemon.state_dir / "receipt.pub", input=lines)
    assert done.returncode == 0, done.stderr
    predicates = [predicate(receipt) for receipt in receipts]
    for event in filter(lambda each: "event" in each, predicates):
        validator("session").validate(event)
    return predicates


def events(daemon, session):
    return [each.get("event", "command") for each in history(daemon, session)]


def state_of(session):
    """From the list of all, since a list that names a session is refused while that one is stopping."""
    (listed,) = (each for each in session.client.act("list")["sessions"] if each["session"] == session.id)
    return listed["state"]
