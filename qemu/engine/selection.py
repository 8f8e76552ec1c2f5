"""`--endian-select=bytes`: chooses the tests to leave out on s390x."""

from collections import Counter

from endian.qemu.engine.sessions import SessionResult


def choose(native: SessionResult, *, verbose: bool) -> tuple[list[str], list[str]]:
    """Return the tests to leave out, and the lines that say so.

    A test is left out only if it passed natively, and the native run found no reason to run it.
    """
    failed_before = native.started.cache.get("cache/lastfailed", ()) if native.started else ()
    selected: dict[str, str] = {}
    for name, outcome in native.outcomes.items():
        if outcome != "passed":
            selected[name] = f"{outcome} natively"
        elif reason := native.reasons.get(name, "not examined"):
            selected[name] = reason
        elif name in failed_before:
            selected[name] = "failed last time"
    left_out = [name for name in native.tests if name not in selected]
    lines = [
        f"--endian-select=bytes: {len(left_out)} of {len(native.tests)} test(s) left out on s390x, "
        "since they import nothing that depends on byte order"
    ]
    if verbose:
        lines += (f"  left out: {name}" for name in left_out)
        lines += (f"  selected for {reason}: {name}" for name, reason in selected.items())
    elif counts := Counter(selected.values()).most_common():
        lines.append("  selected for: " + ", ".join(f"{why} ({count})" for why, count in counts))
    return left_out, lines
