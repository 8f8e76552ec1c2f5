"""One module for each kind of test suite. A runner starts sessions, and reports their results."""
