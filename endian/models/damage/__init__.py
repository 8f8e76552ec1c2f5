"""Finding, naming and mending byte-order damage. The commands are public; these names are not."""

from endian.models.damage.checking import Finding, Report, check
from endian.models.hazards import Hazard

__all__ = ["Finding", "Hazard", "Report", "check"]
