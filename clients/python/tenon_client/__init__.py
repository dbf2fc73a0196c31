"""Submit, watch and cancel jobs on a tenon cluster."""

from tenon_client.client import Client
from tenon_client.errors import (
    InvalidRequest,
    JobFailed,
    TenonError,
    TokenRefused,
    UnknownJob,
    Unreachable,
)
from tenon_client.status import Job, State, Transform, Worker

__all__ = [
    "Client",
    "InvalidRequest",
    "Job",
    "JobFailed",
    "State",
    "TenonError",
    "TokenRefused",
    "Transform",
    "UnknownJob",
    "Unreachable",
    "Worker",
]
