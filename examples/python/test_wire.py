from wire import load_level, read_count, save_level


def test_count():
    assert read_count(b"\x01\x00\x00\x00") == 1


def test_round_trip(tmp_path):
    save_level(tmp_path / "level", 1.5)
    assert load_level(tmp_path / "level") == 1.5
