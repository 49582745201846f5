"""A folder for each kind of workload, with all that builds, runs and judges it."""
