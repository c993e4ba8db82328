"""Extracts and runs the code blocks of the documentation."""

import ast
import re
from pathlib import Path

import vapoursynth as vs

ROOT = Path(__file__).parents[2]


def read_code_blocks(page, language):
    """Return the fenced blocks in `language` of `page`, a path relative to docs/."""
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL)


def render_python_examples(page):
    """Run the Python blocks of `page` with the sample as `clip`. Return a middle frame of each expression's clip."""
    sample = vs.core.bs.VideoSource(str(ROOT / "examples" / "sample.mp4"), cachemode=0)
    namespace, frames = {"clip": sample.resize.Bilinear(128, 72)}, []
    for statement in ast.parse("".join(read_code_blocks(page, "python"))).body:
        if isinstance(statement, ast.Expr):
            output = eval(ast.unparse(statement), namespace)
            frames.append(output.get_frame(len(output) // 2 + 1))
        else:
            exec(ast.unparse(statement), namespace)
    return frames
