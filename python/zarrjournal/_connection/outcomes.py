"""Failures as journald reports them: in an Outcome, or in the status of a gRPC call."""

from typing import Any

import grpc

from zarrjournal.errors import JournalError, from_status
from zarrjournal.v1 import ops_pb2 as ops
from zarrjournal.v1 import service_pb2 as api


def error_of(outcome: ops.Outcome) -> JournalError:
    return from_status(outcome.code, outcome.message, outcome.reason, outcome.details)


def outcome_of(error: grpc.RpcError) -> ops.Outcome:
    outcome = ops.Outcome()
    metadata: Any = error.trailing_metadata() or ()  # The stubs do not know that its items are pairs.
    for key, value in metadata:
        if key == "grpc-status-details-bin":
            for detail in api.StatusDetails.FromString(value).details:
                detail.Unpack(outcome)
    outcome.code, outcome.message = error.code().value[0], error.details() or ""
    return outcome
