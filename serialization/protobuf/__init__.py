"""The protobuf wire format, with no knowledge of any schema."""
