"""`hil doctor`: the bench, rung by rung, up to the first broken one."""
