"""The `byte order` section of a failure's report."""

from endian.qemu.plugin.values.explain import Explainer


def test_a_value_that_raises_when_looked_at_does_not_end_the_session(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(
        """
        import weakref
        def test_dead_proxy():
            alive, gone = False, weakref.proxy(set())
            assert alive and len(gone) == 0
        def test_reversed():
            assert 16777216 == 1
        """
    )
    result = pytester.runpytest_inprocess(plugins=[Explainer()])
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["16777216 is 1 with its 4 bytes reversed"])
