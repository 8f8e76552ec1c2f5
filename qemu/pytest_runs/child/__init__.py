"""The plugin inside a pytest that the host started: on s390x, or in the twin."""
