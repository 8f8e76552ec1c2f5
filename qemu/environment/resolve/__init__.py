"""From needs and releases to a plan."""
