"""Files of raw jobs as a workload."""

from harness.results.workload import Kind

JOBS = Kind("jobs", varied_cases=True)
