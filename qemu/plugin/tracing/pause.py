"""Turns tracing off while a loop goes on too long, and on again when the loop has ended.

Even a trace function that does nothing makes a million calls take minutes under emulation. This
needs `sys.monitoring`, from Python 3.12. With an older guest, the time budget ends such a trace.
"""

import sys
from types import CodeType, FrameType
from typing import Any

from .calls import EachStatement

_TOOL = 4  # No id is set aside for us. Debuggers, coverage and profilers have 0, 1 and 2.
# The code whose loop is being waited for, if there is one.
_waiting: list[CodeType] = []


def until_the_loop_ends(frame: FrameType, call: EachStatement) -> None:
    """Trace nothing until `frame` comes to a statement that is new to it, or ends."""
    monitoring: Any = getattr(sys, "monitoring", None)
    if monitoring is None or monitoring.get_tool(_TOOL):
        return
    events, tracer, code, frame_id = monitoring.events, sys.gettrace(), frame.f_code, id(frame)

    def resume(event: str, argument: object) -> None:
        current = sys._getframe(2)
        if id(current) == frame_id:
            stop_waiting()
            sys.settrace(tracer)
            call(current, event, argument)

    def on_line(_: CodeType, line: int) -> Any:
        if call.has_run(line):
            return monitoring.DISABLE
        return resume("line", None)

    monitoring.use_tool_id(_TOOL, "endian")
    monitoring.register_callback(_TOOL, events.LINE, on_line)
    monitoring.register_callback(_TOOL, events.PY_RETURN, lambda _, at, v: resume("return", v))
    monitoring.register_callback(
        _TOOL, events.PY_UNWIND, lambda _, at, error: resume("exception", (type(error), error))
    )
    monitoring.restart_events()
    monitoring.set_local_events(_TOOL, code, events.LINE | events.PY_RETURN)
    monitoring.set_events(_TOOL, events.PY_UNWIND)
    _waiting.append(code)
    call.gaps = True
    sys.settrace(None)


def stop_waiting() -> None:
    monitoring: Any = getattr(sys, "monitoring", None)
    if _waiting:
        monitoring.set_local_events(_TOOL, _waiting.pop(), 0)
        monitoring.set_events(_TOOL, 0)
        monitoring.free_tool_id(_TOOL)
