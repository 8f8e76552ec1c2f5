import time

from endian.progress import Subject, if_slow


def test_only_work_that_lasts_is_named(capsys):
    with if_slow("fetching a quick one", after=60):
        pass
    said, deadline = "", time.monotonic() + 30
    subject = Subject()
    subject.name = "numpy"
    with if_slow("choosing packages", after=0, subject=subject):
        while "\n" not in said and time.monotonic() < deadline:
            said += capsys.readouterr().err
            time.sleep(0.1)
    assert said.startswith("endian: still choosing packages, now numpy (")
