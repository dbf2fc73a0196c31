"""The client of a coordinator."""

import dataclasses
import functools
import ipaddress
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import grpc

from tenon_client import _frames, _pipeline, _uploads, _wire
from tenon_client._leader import Leader
from tenon_client._pipeline import PathLike, Pipeline
from tenon_client._progress import Progress, tell_warnings
from tenon_client.errors import (
    InvalidRequest,
    JobFailed,
    ResultsGone,
    TenonError,
    TokenRefused,
    UnknownJob,
    Unreachable,
)
from tenon_client.results import Result
from tenon_client.status import Job, State, Worker

_CALL_SECONDS = 30.0
_RETRY_SECONDS = 0.2
_RECONNECT_SECONDS = 45.0

_ERRORS: dict[str, type[TenonError]] = {
    "INVALID_ARGUMENT": InvalidRequest,
    "NOT_FOUND": UnknownJob,
    "UNAUTHENTICATED": TokenRefused,
    "UNAVAILABLE": Unreachable,
    "DEADLINE_EXCEEDED": Unreachable,
    # A coordinator that is stopping ends its calls with these.
    "INTERNAL": Unreachable,
    "CANCELLED": Unreachable,
}


def _is_loopback(address: str) -> bool:
    host = address.rpartition(":")[0].strip("[]")
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Client:
    """A connection to a coordinator, which threads may share. Close it, or use it in `with`.

    What is not given comes from TENON_COORDINATOR, TENON_TLS_CA and TENON_TOKEN_FILE. With `tls_ca`
    it uses TLS. Without, it sends a token off loopback only if `insecure`. Of several coordinators,
    in a list or with commas between them, it uses the one that leads.
    """

    def __init__(
        self,
        coordinator: str | Sequence[str] | None = None,
        *,
        tls_ca: str | os.PathLike[str] | None = None,
        token: str | None = None,
        token_file: str | os.PathLike[str] | None = None,
        insecure: bool = False,
    ) -> None:
        given = coordinator or os.environ.get("TENON_COORDINATOR") or "127.0.0.1:7070"
        self.coordinator = given if isinstance(given, str) else ",".join(given)
        addresses = self.coordinator.split(",")
        tls_ca = tls_ca or os.environ.get("TENON_TLS_CA")
        token_file = token_file or os.environ.get("TENON_TOKEN_FILE")
        if token is None and token_file:
            token = Path(token_file).read_text(encoding="utf-8")
        token = (token or "").strip()
        # gRPC's own error would show the token.
        if not (token.isascii() and token.isprintable()):
            raise InvalidRequest("the token must be one line of ASCII characters")
        if token and not (tls_ca or insecure or all(map(_is_loopback, addresses))):
            raise InvalidRequest(
                f"will not send the token to {self.coordinator} without TLS; give tls_ca, or "
                "insecure=True if the network is trusted"
            )
        self._headers = [("authorization", f"Bearer {token}")] if token else []
        self._leader = Leader(addresses, Path(tls_ca).read_bytes() if tls_ca else None)

    @property
    def _channel(self) -> Any:
        return self._leader.channel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Jobs go on."""
        self._leader.close()

    def run(
        self,
        pipeline: Pipeline,
        *,
        inputs: Mapping[str, _frames.Frame] | None = None,
        outputs: str | Sequence[str] = (),
        upload: PathLike | Sequence[PathLike] = (),
        params: Mapping[str, str] | None = None,
        connections: Mapping[str, str] | None = None,
        job_key: str = "",
        until_caught_up: bool = False,
        progress: bool | None = None,
    ) -> Result:
        """Submits a job, waits for it and gives its rows. Ctrl-C cancels it.

        Read the result while the client is open. Progress is by default shown on a terminal.
        """
        queued = self.submit(
            pipeline,
            inputs=inputs,
            outputs=outputs,
            upload=upload,
            params=params,
            connections=connections,
            job_key=job_key,
            until_caught_up=until_caught_up,
        )
        line = Progress(progress)
        try:
            for job in self.watch(queued.job_id):
                line.draw(job)
        except KeyboardInterrupt:
            self.cancel(queued.job_id)
            raise
        finally:
            line.erase()
        warnings = tuple(dict.fromkeys(queued.warnings + job.warnings))
        job = dataclasses.replace(job, warnings=warnings)
        tell_warnings(job)
        if job.state is not State.SUCCEEDED:
            raise JobFailed(job)
        # A repeat with the same key is to get the same rows.
        return self._result(job, keep=bool(job_key))

    def results(self, job_id: str) -> Result:
        """Waits for a job to succeed, and gives its rows. They stay on the coordinator."""
        return self._result(self.wait(job_id), keep=True)

    def submit(
        self,
        pipeline: Pipeline,
        *,
        inputs: Mapping[str, _frames.Frame] | None = None,
        outputs: str | Sequence[str] = (),
        upload: PathLike | Sequence[PathLike] = (),
        params: Mapping[str, str] | None = None,
        connections: Mapping[str, str] | None = None,
        job_key: str = "",
        until_caught_up: bool = False,
        resnapshot: bool = False,
        replace: str = "",
    ) -> Job:
        """Queues a .yaml, .json, .hpl or .ktr file, or a dict. Relative paths start at its folder.

        `inputs` stand in for the transforms of those names, and `outputs` names those whose rows
        are wanted. The files and folders of `upload` are read in place of the workers' own.
        A repeat with the same `job_key` gives the same job, unless that failed or was cancelled.
        """
        source = _pipeline.load(pipeline)
        frames = dict(inputs or {})
        for name, frame in frames.items():
            _frames.check(name, frame)
        paths = [upload] if isinstance(upload, str | os.PathLike) else list(upload)
        paths += source.hop_project()
        pieces = _uploads.pieces(paths, source.folder, frames)
        status = self._call(
            "Submit",
            yaml=source.text,
            origin={"folder": str(source.folder), "file": source.file_name},
            upload_id=self._upload(pieces) if paths or frames else "",
            inject={name: _uploads.path_of_input(index) for index, name in enumerate(frames)},
            capture=[outputs] if isinstance(outputs, str) else list(outputs),
            params=dict(params or {}),
            connections=dict(connections or {}),
            job_key=job_key,
            until_caught_up=until_caught_up,
            resnapshot=resnapshot,
            replace=replace,
        )
        return _wire.to_job(status)

    def submit_text(
        self,
        text: str,
        *,
        folder: str | os.PathLike[str] = "",
        file_name: str = "",
        params: Mapping[str, str] | None = None,
        connections: Mapping[str, str] | None = None,
        job_key: str = "",
        until_caught_up: bool = False,
        resnapshot: bool = False,
        replace: str = "",
    ) -> Job:
        """Queues YAML or JSON text. Its relative paths start at `folder`, as workers see that."""
        status = self._call(
            "Submit",
            yaml=text,
            origin={"folder": os.fspath(folder), "file": file_name},
            params=dict(params or {}),
            connections=dict(connections or {}),
            job_key=job_key,
            until_caught_up=until_caught_up,
            resnapshot=resnapshot,
            replace=replace,
        )
        return _wire.to_job(status)

    def get(self, job_id: str) -> Job:
        return _wire.to_job(self._call("Get", job_id=job_id))

    def watch(self, job_id: str, *, reconnect_seconds: float = 45.0) -> Iterator[Job]:
        """Gives the job now and each time that it changes, until it ends.

        A coordinator that is lost gets `reconnect_seconds` to come back.
        """
        heard_at = time.monotonic()
        last = None
        while last is None or not last.ended:
            try:
                for status in self._stream("Watch", job_id=job_id):
                    if (job := _wire.to_job(status)) != last:
                        yield job
                    last = job
                    heard_at = time.monotonic()
            except Unreachable:
                if time.monotonic() - heard_at > reconnect_seconds + _RETRY_SECONDS:
                    raise
                time.sleep(_RETRY_SECONDS)

    def wait(self, job_id: str, *, reconnect_seconds: float = 45.0) -> Job:
        """Gives the job once it has succeeded. Raises JobFailed if it ends in another way."""
        job = next(j for j in self.watch(job_id, reconnect_seconds=reconnect_seconds) if j.ended)
        if job.state is not State.SUCCEEDED:
            raise JobFailed(job)
        return job

    def cancel(self, job_id: str) -> Job:
        """Asks the job to stop; `watch` shows its end. One that has begun to commit goes on."""
        return _wire.to_job(self._call("Cancel", job_id=job_id))

    def jobs(self, limit: int = 0) -> list[Job]:
        """Gives the newest `limit` jobs, or all; oldest first."""
        return [_wire.to_job(job) for job in self._call("List", limit=limit).jobs]

    def workers(self) -> list[Worker]:
        return [_wire.to_worker(worker) for worker in self._call("ListWorkers").workers]

    def _upload(self, pieces: Iterator[dict[str, Any]]) -> str:
        # gRPC reads the pieces on a thread of its own, and would only log an exception.
        failures: list[Exception] = []

        def encoded() -> Iterator[bytes]:
            try:
                for piece in pieces:
                    yield _wire.encode("Upload", piece)
            except Exception as error:
                failures.append(error)
                yield _wire.encode("Upload", {"name": ".."})  # Has it refused whole.

        self.workers()  # Has a deadline, as an upload cannot.
        try:
            with self._explaining():
                send = self._channel.stream_unary(f"/{_wire.SERVICE}/Upload")
                return str(
                    _wire.decode("Upload", send(encoded(), metadata=self._headers)).upload_id
                )
        except TenonError:
            if failures:
                raise failures[0] from None
            raise

    def _result(self, job: Job, keep: bool) -> Result:
        def read(name: str) -> Any:
            return _frames.from_messages(self._pieces(job.job_id, name))

        def drop() -> None:
            # They go within a day anyway, as they must if the client is closed.
            with suppress(TenonError, ValueError):
                if job.results and not keep:
                    self._call("DropResults", job_id=job.job_id)

        if any(each["encoded"] for each in job.report["results"]):
            raise InvalidRequest(f"the results are files; get them with `tenon wait {job.job_id}`")
        return Result(job, {name: functools.partial(read, name) for name in job.results}, drop)

    def _pieces(self, job_id: str, name: str) -> Iterator[bytes]:
        """Goes on where it was when a call's time is up, or the coordinator restarts."""
        count = 0
        heard_at = time.monotonic()
        while True:
            try:
                for piece in self._stream("Results", job_id=job_id, name=name, skip=count):
                    count += 1
                    yield piece.data
                    heard_at = time.monotonic()
                return
            except UnknownJob as error:
                raise ResultsGone(str(error)) from None
            except Unreachable:
                if time.monotonic() - heard_at > _RECONNECT_SECONDS:
                    raise
                time.sleep(_RETRY_SECONDS)

    def _call(self, method: str, **request: Any) -> Any:
        with self._explaining():
            return _wire.decode(method, self._start(self._channel.unary_unary, method, request))

    def _stream(self, method: str, **request: Any) -> Iterator[Any]:
        call = self._start(self._channel.unary_stream, method, request)
        try:
            with self._explaining():
                for reply in call:
                    yield _wire.decode(method, reply)
        finally:
            call.cancel()

    def _start(self, kind: Any, method: str, request: dict[str, Any]) -> Any:
        """A stream has a deadline too, and is renewed, so that a silent coordinator is noticed."""
        return kind(f"/{_wire.SERVICE}/{method}")(
            _wire.encode(method, request), timeout=_CALL_SECONDS, metadata=self._headers
        )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            kind = _ERRORS.get(error.code().name, TenonError)
            if kind is Unreachable:
                self._leader.doubt()
            place = f"no answer from {self.coordinator}: " if kind is Unreachable else ""
            raise kind(place + error.details()) from None
