"""Estimation of the timestamps that a container does not store."""

import numpy as np
import pytest

from vs_vfi.cli.input.frame_times import UNKNOWN_TIMESTAMP, fill_unknown_timestamps


@pytest.mark.parametrize(
    ("timestamps", "expected"),
    [
        ([5, 15, 25], [5, 15, 25]),
        ([0, 10, None, 30, 40, 50, 90, None], [0, 10, 20, 30, 40, 50, 90, 100]),
        ([None, 20, 30, 40, 50, 60, 110], [0, 10, 20, 30, 40, 50, 100]),
        ([0, 20, 50, 70, None, None], [0, 20, 50, 70, 95, 120]),
        ([None, 20, None], None),
    ],
)
def test_fill_unknown_timestamps_keeps_gaps(timestamps, expected):
    filled = fill_unknown_timestamps(
        np.array([UNKNOWN_TIMESTAMP if value is None else value for value in timestamps]), 0
    )
    assert (None if filled is None else filled.tolist()) == expected
