"""Render a script in chunks, each by its own vspipe process, and join them. The result equals one pass bit for bit.

Usage: python examples/split_render.py SCRIPT.vpy OUTPUT.y4m [CHUNKS]
"""

import re
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

script, output, chunk_count = sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else 3
info = subprocess.run(["vspipe", "--info", script], check=True, stdout=subprocess.PIPE, text=True).stdout
length = int(re.findall(r"^Frames: (\d+)", info, re.MULTILINE)[0])
bounds = sorted({length * k // chunk_count for k in range(chunk_count + 1)})

with TemporaryDirectory(dir=output.parent) as chunk_directory:
    chunks = {Path(chunk_directory, f"{start}.y4m"): (start, end - 1) for start, end in pairwise(bounds)}
    processes = [  # each of these could run on another machine, or feed an encoder
        subprocess.Popen(["vspipe", "-c", "y4m", "--start", str(first), "--end", str(last), script, chunk])
        for chunk, (first, last) in chunks.items()
    ]
    statuses = [process.wait() for process in processes]
    if any(statuses):
        sys.exit("A chunk failed.")
    with output.open("xb") as joined:
        for chunk, (first, _) in chunks.items():
            with chunk.open("rb") as chunk_file:
                header = re.sub(rb"XLENGTH=\d+", b"XLENGTH=%d" % length, chunk_file.readline())
                joined.write(header if first == 0 else b"")
                shutil.copyfileobj(chunk_file, joined)
