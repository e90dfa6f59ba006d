"""Failures as journald reports them: in an Outcome, or in the status of a gRPC call."""

import grpc

from zarrjournal.errors import JournalError, from_status
from zarrjournal.v1 import ops_pb2 as ops
from zarrjournal.v1 import service_pb2 as api


def error_of(outcome: ops.Outcome) -> JournalError:
    return from_status(outcome.code, outcome.message, outcome.reason, outcome.details)


def outcome_of(error: grpc.RpcError) -> ops.Outcome:
    outcome = ops.Outcome()
    for key, value in error.trailing_metadata() or ():
        if key == "grpc-status-details-bin":
            for detail in api.StatusDetails.FromString(value).details:
                detail.Unpack(outcome)
    outcome.code, outcome.message = error.code().value[0], error.details() or ""
    return outcome
