"""`hil qualify`: sign-off of an NPU."""
