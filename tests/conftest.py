import pytest
from hypothesis import HealthCheck, settings

from vs_vfi_models.devices import resolve_device

# `deadline` and `too_slow` measure wall-clock time, which kernel compilation and a loaded machine exceed.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        try:
            resolve_device("cuda")
        except ValueError as error:
            pytest.skip(str(error))
