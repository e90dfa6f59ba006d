version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  # Write and WriteStream carry the same messages on purpose.
  except: [RPC_REQUEST_RESPONSE_UNIQUE, RPC_REQUEST_STANDARD_NAME, RPC_RESPONSE_STANDARD_NAME]
