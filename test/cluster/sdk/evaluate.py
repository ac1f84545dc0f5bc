"""Evaluates each argument against the configured endpoint, and prints the results as one JSON array."""

import json
import sys

import flyte
from flyte.remote import Action, Condition, Run, TimeFilter, auth_metadata  # noqa: F401 (the expressions use them)


def names(items):
    return [item.name for item in items]


def started(run, action="a0"):
    return Action.get(run_name=run, name=action).start_time


def with_token(token, read):
    with auth_metadata(("authorization", f"Bearer {token}")):
        return read()


def evaluate(expression):
    try:
        return eval(expression)
    except Exception as error:
        return {"raised": type(error).__name__, "code": str(getattr(error, "code", "")), "message": str(error)}


flyte.init_from_config()
print(json.dumps([evaluate(expression) for expression in sys.argv[1:]], default=str))
