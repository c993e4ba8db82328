import pytest

from support.markdown_tables import parse_tables


def test_overhead_reports_cpu_time_relative_to_identity_callback(run_benchmark):
    (table,) = parse_tables(run_benchmark("benchmarks.overhead", "--frames=48", "--threads=1", "--rounds=1"))
    baseline, interpolation = table["identity callback"], table["factor=2"]
    assert baseline["callbacks"] == 1
    assert interpolation["callbacks"] > 1
    expected_ratio = interpolation["microseconds"] / baseline["microseconds"]
    assert interpolation["callbacks"] == pytest.approx(expected_ratio, abs=0.2)
