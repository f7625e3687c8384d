"""The tests of the store and its readers, on the SQLite of RHEL 8. A new statement needs a test in this list."""

import os
import subprocess
import sys

from tests.support.processes import REPOSITORY, lacking

TESTS = (
    "tests/alerting/test_store.py",
    "tests/alerting/test_store_readers.py",
    "tests/alerting/test_keeper.py",
    "tests/alerting/test_history.py",
    "tests/alerting/test_episodes.py",
    "tests/alerting/test_outages.py",
    "tests/alerting/test_black_holes.py::test_jobs_on_many_nodes_are_not_read_again_for_each_node",
    "tests/alerting/test_incident_search.py::test_many_jobs_are_counted_again_only_after_a_while",
    "tests/cli/test_job_filters.py::test_filters",
    "tests/insights/test_summary.py::test_a_week_beside_the_week_before",
    "tests/insights/test_summary.py::test_jobs_that_outlast_an_export_do_not_lower_its_means",
    "tests/insights/test_repair_list.py::test_an_old_history_is_judged_at_its_own_end",
    "tests/insights/test_node_timeline.py::test_at_gives_the_state_alerts_and_jobs_of_that_moment",
    "tests/alerting/test_import_events.py::test_events_and_jobs_share_a_cluster_whichever_names_it",
    "tests/alerting/test_import.py::test_while_an_alerter_has_the_store",
    "tests/alerting/test_import.py::test_exact_times_of_that_night_correct_those_that_the_first_release_guessed",
    "tests/alerting/test_import.py::test_a_running_job_of_that_night_ends_after_its_true_start",
    "tests/alerting/test_import.py::test_pruning_goes_in_shares_and_takes_what_belongs_to_a_job",
    "tests/alerting/test_job_series.py::test_what_is_missing_stays_unknown",
    "tests/release/test_formats.py::test_a_store_opens_whole",
    "tests/release/test_formats.py::test_the_jobs_of_a_damaged_store_of_any_format_are_copied",
    "tests/release/test_formats.py::test_kernel_events_can_be_read_from_a_store_that_no_alerter_has_migrated",
    "tests/alerting/test_anomaly_watch.py::test_the_store_is_bounded_and_passes_over_what_it_cannot_read",
    "tests/insights/test_ocel.py::test_sqlite_has_the_standards_keys_and_keeps_them",
    "tests/alerting/test_live_risk.py::test_risks_that_cannot_be_stored_are_reported_and_given_again",
    "tests/alerting/test_live_risk.py::test_a_slice_of_the_store_gives_the_features_of_the_whole",
)
# Binding lazily, since a Python that was built on a later SQLite names functions that this one lacks.
RUN = """
import ctypes, os, sys
ctypes.CDLL(sys.argv[1], os.RTLD_GLOBAL)
sys.setdlopenflags(os.RTLD_LAZY)
import pytest, sqlite3
assert sqlite3.sqlite_version == "3.26.0", sqlite3.sqlite_version
sys.exit(pytest.main(["-q", "-p", "no:cacheprovider", *sys.argv[2:]]))
"""


def test_the_store_works_on_sqlite_3_26():
    library = os.environ.get("FOREWARN_OLD_SQLITE") or lacking("$FOREWARN_OLD_SQLITE names no SQLite 3.26 library")
    done = subprocess.run([sys.executable, "-c", RUN, library, *TESTS], cwd=REPOSITORY, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
