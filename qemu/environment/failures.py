"""Why a package is not available, and what the user can do about it."""

from endian.core.errors import HostError

REFUSES_PYTHON = "does not support Python"
"""An error with these words may go away with another version of Python."""


class UnavailableError(HostError):
    """No source has a version of `name` that meets the requirements."""

    def __init__(self, name: str, problem: str, advice: str = "") -> None:
        """`advice` is that of the package's failed build, and quotes its error."""
        super().__init__(". ".join(filter(None, [problem, workarounds(name), advice])))
        self.name = name
        self.problem = problem


class BuildError(HostError):
    """`name` did not build. If it is a dependency, another plan may do without the build."""

    def __init__(self, name: str, problem: str, advice: str = "") -> None:
        super().__init__(". ".join(filter(None, [f"{name} cannot be built: {problem}", advice])))
        self.name = name
        self.problem = problem
        self.advice = advice


def workarounds(name: str) -> str:
    return (
        "Try another image, put a wheel in a folder that PIP_FIND_LINKS names, or in "
        f'[tool.endian] accept any version with python-packages = ["{name}"] or do without it '
        f'with omit = ["{name}"]'
    )
