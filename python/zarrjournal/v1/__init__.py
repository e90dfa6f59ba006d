"""Messages of the gRPC API, written by python/generate_protos.py."""
