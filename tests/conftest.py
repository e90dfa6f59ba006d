"""Settings for the tests that cross packages and processes."""

import os

# A journald that a test starts should not outlive it for long.
os.environ.setdefault("ZJ_LINGER", "1s")
