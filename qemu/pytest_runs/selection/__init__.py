"""`--endian-select=bytes`: which tests of the native run reached what can depend on byte order.

Python reports only that a function starts, which is cheap. A function is then taken to use all
that it names, on every branch.
"""
