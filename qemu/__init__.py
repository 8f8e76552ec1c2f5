"""s390x images, containers and the pytest plugin. Nothing here needs NumPy."""
