"""Waits for a run as a user's script would, then prints how it ended."""

import sys

import flyte
from flyte._status import set_output_mode
from flyte.remote import Run

flyte.init_from_config()
# The mode for CI logs: a line for each phase, which tells the test that the stream is open.
set_output_mode("plain")
run = Run.get(sys.argv[1])
run.wait()
attempts = run.details().action_details.pb2.attempts
print(f"ended {run.phase.name} after {len(attempts)} attempts")
try:
    run.raise_for_status()
except Exception as error:
    print(f"raised {type(error).__name__}: {error}")
