"""What `pytest --endian` does. `endian.qemu.plugin` imports these modules only when asked.

Under `big`, the host's pytest hands its arguments to a pytest in the guest, and waits. Under
`both`, it runs the tests itself, then starts the guest's pytest and replays its reports.
The two may differ in Python and pytest version, so they exchange only JSON and raw bytes.

All but `launch.launcher` runs in the project's interpreter, which may be Python 3.10 with nothing
but pytest installed.
"""
