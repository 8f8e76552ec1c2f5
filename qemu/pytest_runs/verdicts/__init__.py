"""What became of each test, why it failed on s390x, and the summary of it all."""
