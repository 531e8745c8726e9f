"""Making and comparing folder trees."""

import os
import stat
from pathlib import Path


def write_tree(top, files):
    """Writes {relative path: text}, making folders as needed. Returns `top`."""
    top.mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(text)
    return top


def snapshot(top):
    """Everything about a tree that a write of any kind would change."""

    def describe(path):
        info = path.lstat()
        data = path.read_bytes() if stat.S_ISREG(info.st_mode) else None
        attributes = os.listxattr(path, follow_symlinks=False)
        return info.st_mode, info.st_uid, info.st_gid, info.st_mtime_ns, info.st_ctime_ns, attributes, data

    paths = [top, *(Path(parent, name) for parent, folders, files in os.walk(top) for name in folders + files)]
    return {str(path.relative_to(top)): describe(path) for path in paths}
