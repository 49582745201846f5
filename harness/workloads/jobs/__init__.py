"""Files of raw jobs as a workload."""
