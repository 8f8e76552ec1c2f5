"""Live probes for byte-order faults in other libraries. `python -m` on this package runs them.

They run among the user's packages, where endian's own dependencies may be missing. So a probe
imports only the library under test and NumPy, and compares with literal bytes or values.
"""
