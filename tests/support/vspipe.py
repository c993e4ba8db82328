"""Running vspipe without touching the user's own VapourSynth configuration."""

import atexit
import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path


@cache
def get_vspipe_environment():
    """Return environment variables with `vspipe` and `vs-vfi` on PATH and a temporary VapourSynth configuration."""
    config_directory = tempfile.mkdtemp(prefix="vs-vfi-config-")
    atexit.register(shutil.rmtree, config_directory, ignore_errors=True)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "XDG_CONFIG_HOME": config_directory}
    subprocess.run([sys.executable, "-m", "vapoursynth", "config"], env=environment, check=True, capture_output=True)
    return environment
