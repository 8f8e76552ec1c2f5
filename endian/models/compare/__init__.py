"""Decide whether a command gave the same results on s390x as in the twin.

Each function takes three versions of an output, in the order of the runs: the twin's, that of
s390x, and the twin's again. What differs between the first and the last is not due to the CPU.
"""
