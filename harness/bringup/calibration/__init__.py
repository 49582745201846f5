"""`hil calibrate`: a board's clocks and memory timing."""
