"""What the native half of `--endian=both` leaves for the s390x half."""
