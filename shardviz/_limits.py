"""The stated limits. docs/inputs.md lists them for users."""

MAX_INPUT_BYTES = 1 << 30
# Protobuf reads no larger message.
MAX_PROFILE_BYTES = (1 << 31) - 1
MAX_NESTING = 64
MAX_DEVICES = 1 << 20
# XLA's CPU client numbers at most this many devices in a process.
MAX_SIMULATED_DEVICES = 2048
WORKER_SECONDS = 1800
RERUN_SECONDS = 900
LAYOUT_SECONDS = 30
