"""A run: its boards, their recovery, and the comparison of every job."""
