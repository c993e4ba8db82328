import pytest

from support.random_rife import create_vsrife_network, save_checkpoint


@pytest.fixture(scope="session")
def teacher_path(tmp_path_factory):
    return str(save_checkpoint(create_vsrife_network("4.15.lite"), tmp_path_factory.mktemp("teacher") / "flownet.pkl"))
