"""`hil doctor`: the bench, check by check, up to the first broken one."""
