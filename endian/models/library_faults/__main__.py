"""Probe this interpreter's libraries, and print the results as one line of JSON."""

import json
import sys

from endian.models.library_faults import onnx_probes, other_probes
from endian.models.library_faults.probing import run_all

if __name__ == "__main__":
    results = run_all([*onnx_probes.LIBRARIES, *other_probes.LIBRARIES])
    print(json.dumps({"byteorder": sys.byteorder, "probes": [each.as_json() for each in results]}))
