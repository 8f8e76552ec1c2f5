"""KServe v2 over HTTP and gRPC: a client, a reference server and a probe."""
