"""What the tests of real builds share."""

import os

FIRST = "from demo import _ext; print(_ext.first())"


def pyproject(backend, *requires, name="demo", more=""):
    return f"""
        [build-system]
        requires = {list(requires)}
        build-backend = "{backend}"
        [project]
        name = "{name}"
        version = "1.0"
        {more}
    """


def listing(root):
    return sorted(path.relative_to(root) for path in root.rglob("*"))


def edit_unseen(path, old, new):
    """An edit that keeps the file's size and date."""
    before, text = path.stat(), path.read_text()
    assert len(old) == len(new)
    assert old in text
    path.write_text(text.replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
