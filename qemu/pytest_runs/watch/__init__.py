"""`endian test --watch`: warm interpreters, each forked for a run whenever a file is saved.

The watcher keeps a parent for the project's own Python, and one each for s390x and the twin. A run
is an ordinary `endian test` whose processes are forks of those.
"""
