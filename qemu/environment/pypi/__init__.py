"""The user's index settings, and the releases that those indexes offer."""
