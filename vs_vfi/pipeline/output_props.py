"""The props of an output frame."""

from fractions import Fraction
from math import floor
from typing import Any

from vs_vfi.clip.source import SourceFrame
from vs_vfi.timing.timeline import Timeline


def get_prop_updates(base: SourceFrame, timeline: Timeline, n: int, position: Fraction, method: str) -> dict[str, Any]:
    """Return the props to set on output frame `n`; None removes one. `base` is source frame `floor(position)`."""
    updates: dict[str, Any] = {
        "VFIPosition": float(position),
        "VFIMethod": method,
        "_AbsoluteTime": None,
        "_SceneChangePrev": None,
        "_SceneChangeNext": None,
    }
    if duration := timeline.get_duration(n, base.duration):
        updates["_DurationNum"], updates["_DurationDen"] = duration.as_integer_ratio()
    if method != "source":
        updates["_PictType"] = updates["_Combed"] = None

    start_time = base.props.get("_AbsoluteTime")
    if isinstance(start_time, float) and not timeline.ramp and (base.duration or position == base.number):
        updates["_AbsoluteTime"] = start_time + float(position - base.number) * float(base.duration or 0)

    for name, direction in (("_SceneChangePrev", -1), ("_SceneChangeNext", 1)):
        if (flag := base.get_int_prop(name, -1)) >= 0:
            # A flag belongs on the output frame next to the cut. The flags of skipped source frames are unknown.
            frame_distance = abs(floor(timeline.get_position(n + direction)) - base.number)
            if flag or frame_distance <= 1:
                updates[name] = flag if frame_distance else 0
    return updates
