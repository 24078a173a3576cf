"""The front doors of aot-runtime: command line, HTTP service and client."""
