import pytest

from vs_vfi_models.atomic_write import atomic_write
from vs_vfi_models.errors import FileWriteError


@pytest.fixture
def path(tmp_path):
    (tmp_path / "output").write_text("old")
    return tmp_path / "output"


def read_directory(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


def test_atomic_write_replaces_the_file_only_when_the_block_ends(path):
    with atomic_write(path) as temporary_path:
        temporary_path.write_text("new")
        assert path.read_text() == "old"
    assert read_directory(path.parent) == {"output": "new"}


@pytest.mark.parametrize("error", [KeyboardInterrupt(), FileNotFoundError(2, "No such file", ".vs-vfi-input.mp4")])
def test_atomic_write_keeps_the_old_file_and_propagates_an_unrelated_error(path, error):
    with pytest.raises(type(error)) as caught, atomic_write(path) as temporary_path:  # noqa: PT012
        temporary_path.write_text("partial")
        raise error
    assert caught.value is error
    assert read_directory(path.parent) == {"output": "old"}


def test_atomic_write_is_canceled_by_an_error_in_before_replace(path):
    def cancel():
        raise ValueError("canceled")

    with pytest.raises(ValueError, match="canceled"), atomic_write(path, cancel) as temporary_path:
        temporary_path.write_text("new")
    assert read_directory(path.parent) == {"output": "old"}


def test_atomic_write_follows_a_symbolic_link(path):
    (link := path.with_name("link")).symlink_to(path)
    with atomic_write(link) as temporary_path:
        temporary_path.write_text("new")
    assert (link.is_symlink(), path.read_text()) == (True, "new")


def test_atomic_write_names_the_output_path_when_its_directory_is_missing(tmp_path):
    path = tmp_path / "missing" / "output"
    with pytest.raises(FileWriteError) as caught, atomic_write(path):
        pass
    assert str(caught.value).startswith(f"cannot write {path}: ")
