from wire import load_level, read_count, save_level, write_count


def test_count():
    assert read_count(write_count(1)) == 1


def test_round_trip(tmp_path):
    save_level(tmp_path / "level", 1.5)
    assert load_level(tmp_path / "level") == 1.5
