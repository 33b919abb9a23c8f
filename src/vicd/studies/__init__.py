"""Planning many jobs from one file, running them, and keeping their results."""
