"""The VapourSynth core, untyped because its stub declares no plugins."""

from typing import Any

import vapoursynth as vs

core: Any = vs.core
