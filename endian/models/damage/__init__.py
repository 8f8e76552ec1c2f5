"""Finding, naming and mending byte-order damage. `endian.models` has the public names."""

from endian.models.damage.checking import CheckReport, Finding, check
from endian.models.hazards import Hazard

Report = CheckReport

__all__ = ["CheckReport", "Finding", "Hazard", "Report", "check"]
