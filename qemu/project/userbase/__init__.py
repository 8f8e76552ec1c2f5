"""The store of unpacked packages, and assembling what the guest imports."""

from pathlib import Path


def user_base_variables(base: Path) -> dict[str, str]:
    return {"PYTHONUSERBASE": str(base), "PYTHONNOUSERSITE": ""}
