"""Probe this interpreter's libraries, and print the results as one line of JSON."""

from endian.models.library_faults.running import main

if __name__ == "__main__":
    main()
