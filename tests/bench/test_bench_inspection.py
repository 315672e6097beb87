"""The benchmark of inspection reports every job, small and large."""

import pytest

from bench import inspection


def test_every_job_is_reported_beside_its_peer(capsys):
    pytest.importorskip("shap"), pytest.importorskip("quantile_forest")
    inspection.main(["--rows", "500", "--trees", "2", "--repeats", "1", "--device", "cpu"])
    report = capsys.readouterr().out
    for job in "oob_permutation_importance", "oob_curve", "shap_values", "quantile predict", "neighbors":
        assert f"| 40 | {job}" in report and f"| 400 | {job}" in report
