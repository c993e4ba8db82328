import pytest
import vapoursynth as vs

from support.docs_examples import ROOT, read_code_blocks, render_python_examples
from vs_vfi import load_plan


@pytest.mark.parametrize("page", ["../README.md", "reference.md", "editing.md", "migration.md"])
def test_docs_python_examples_render(page, monkeypatch):
    monkeypatch.chdir(ROOT / "examples")
    frames = render_python_examples(page)
    assert len(frames) >= 3
    assert all(isinstance(frame, vs.VideoFrame) for frame in frames)


def test_docs_plan_matches_example_plan(tmp_path):
    (path := tmp_path / "plan.toml").write_text(*read_code_blocks("editing.md", "toml"))
    documented, example = load_plan(path), load_plan(ROOT / "examples" / "plan.toml")
    assert (documented.scenes, documented.speed, documented.options) == (example.scenes, example.speed, example.options)
