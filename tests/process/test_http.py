"""read_http against servers on loopback."""

import gzip
import json
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from sites import Answer, Site, running_site

SECRET = "s3cr3t/t0ken"
AUTHORIZED = {"Authorization": "Bearer ${secret:token}"}


class Job:
    def __init__(self, tenon: Path, folder: Path) -> None:
        self.tenon = tenon
        self.folder = folder

    def start(self, url: str, *flags: str, **options) -> subprocess.Popen:
        transforms = [
            {"name": "api", "read_http": {"url": url, **options}},
            {"name": "out", "write_file": {"input": "api", "path": "out.csv"}},
        ]
        (self.folder / "pipeline.json").write_text(json.dumps({"transforms": transforms}))
        return subprocess.Popen(
            [self.tenon, "run", "pipeline.json", *flags],
            cwd=self.folder,
            env={**os.environ, "TENON_SECRET_TOKEN": SECRET, "no_proxy": "127.0.0.1"},
            stderr=subprocess.PIPE,
            text=True,
        )

    def finish(self, process: subprocess.Popen, status: int) -> str:
        try:
            _, errors = process.communicate(timeout=60)
        finally:
            process.kill()
        assert process.returncode == status, errors
        assert "s3cr3t" not in errors
        return errors

    def rows(self, url: str, *flags: str, **options) -> str:
        self.finish(self.start(url, *flags, **options), 0)
        return (self.folder / "out.csv").read_text()

    def error(self, url: str, status: int = 1, **options) -> str:
        errors = self.finish(self.start(url, **options), status)
        assert not (self.folder / "out.csv").exists()
        return errors


@pytest.fixture
def job(tenon: Path, tmp_path: Path) -> Job:
    return Job(tenon, tmp_path)


@pytest.mark.parametrize("flags", [[], ["--workers", "2"]], ids=["local", "workers"])
def test_pages_follow_next_and_a_late_page_widens(job: Job, site: Site, flags: list[str]):
    url = site.serve("/v1/items", Answer({"data": {"items": [{"id": 1}]}, "more": "?page=2"}))
    site.serve("/v1/items?page=2", Answer({"more": f"{site.url}/3", "data": {"items": []}}))
    site.serve("/3", Answer({"data": {"items": [{"id": "A7", "tags": [1]}]}, "more": None}))
    rows = job.rows(url, *flags, records="/data/items", next="/more", headers=AUTHORIZED)
    assert rows == "id,tags\n1,\nA7,[1]\n"
    assert {token for _, token in site.requests} == {f"Bearer {SECRET}"}


def test_link_headers_redirects_and_compression(job: Job, site: Site):
    url = site.serve("/old", Answer(status=302, headers={"Location": "/new/1"}))
    link = '<0>; rel="prev"; title="a, rel=next ", <2?ids=1,2>; rel="last next"'
    site.serve("/new/1", Answer([{"id": 1}], headers={"Link": link}))
    lines = gzip.compress(b'{"id": 2}\n{"id": 3}\n')
    site.serve("/new/2?ids=1,2", Answer(lines, headers={"Content-Encoding": "gzip"}))
    assert job.rows(url) == "id\n1\n2\n3\n"


@pytest.mark.parametrize("way", ["Location", "Link"])
@pytest.mark.parametrize("credentials", ["headers", "url"])
def test_credentials_stay_with_their_origin(job: Job, site: Site, way: str, credentials: str):
    with running_site() as other:
        there = other.serve("/", Answer([{"id": 1}]))
        if way == "Location":
            url = site.serve("/", Answer(status=307, headers={way: there}))
        else:
            url = site.serve("/", Answer([], headers={way: f"<{there}>; rel=next"}))
        if credentials == "headers":
            assert job.rows(url, headers=AUTHORIZED) == "id\n1\n"
        else:
            assert job.rows(url.replace("//", "//etl:${secret:token}@")) == "id\n1\n"
    assert all(token for _, token in site.requests)
    assert {token for _, token in other.requests} == {None}


def test_passing_failures_are_retried(job: Job, site: Site):
    busy = Answer(status=429, headers={"Retry-After": "1"})
    cut = Answer(b'[{"id": 9', headers={"Content-Length": "99"})
    url = site.serve("/", Answer(status=503), busy, cut, Answer([{"id": 1}]))
    assert job.rows(url) == "id\n1\n"


def test_retries_end(job: Job, site: Site):
    error = job.error(site.serve("/", Answer(b"down for the night", 503)))
    assert "after 5 attempts, the server answered HTTP 503: 'down for the night'" in error
    assert len(site.requests) == 5


def test_a_refusal_shows_no_secret(job: Job, site: Site):
    site.serve("/?key=s3cr3t%2Ft0ken", Answer({"error": f"bad token {SECRET}"}, 401))
    assert "HTTP 401" in job.error(site.url + "/?key=${secret:token}", headers=AUTHORIZED)
    assert len(site.requests) == 1


@pytest.mark.parametrize(
    ("answer", "options", "cause"),
    [
        (Answer(b"<html>Sign in</html>"), {}, "<html>"),
        (Answer({"items": [{"id": 1}]}), {"records": "/data"}, "no array at '/data'"),
        (Answer(b'{"data": [{"id": 1}], "nex'), {"records": "/data"}, "not valid JSON"),
        (Answer([1, 2]), {}, "not a JSON object"),
        (Answer([]), {}, "no records"),
        (Answer({"d": [{"id": 1}], "n": "/"}), {"records": "/d", "next": "/n"}, "loop"),
        (Answer({"d": [{"id": 1}], "n": "/2"}), {"records": "/d", "next": "/n"}, "HTTP 404"),
        (Answer({"d": [{"id": 1}], "n": 2}), {"records": "/d", "next": "/n"}, "not text"),
        (Answer(status=302, headers={"Location": "/"}), {}, "redirects more than"),
        (Answer(status=429, headers={"Retry-After": "3600"}), {}, "3600 s"),
    ],
)
def test_a_bad_answer_gets_its_cause(job: Job, site: Site, answer: Answer, options, cause: str):
    assert cause in job.error(site.serve("/", answer), **options)


def test_only_http_is_followed(job: Job, site: Site, tmp_path: Path):
    local = tmp_path / "local.json"
    local.write_text('[{"id": 1}]')
    assert "http or https" in job.error(local.as_uri(), 2)
    url = site.serve("/", Answer(status=302, headers={"Location": local.as_uri()}))
    assert "http or https" in job.error(url)


def test_bad_options_are_refused_before_any_request(job: Job, site: Site):
    assert "'/data/items'" in job.error(site.url, 2, records="data.items")
    assert "line break" in job.error(site.url, 2, headers={"X-Note": "a\r\nX-Other: b"})
    assert not site.requests


def test_a_wait_can_be_interrupted(job: Job, site: Site):
    process = job.start(site.serve("/", Answer(status=503, headers={"Retry-After": "250"})))
    assert site.asked.wait(60)
    process.send_signal(signal.SIGINT)
    job.finish(process, 130)


PAGED = {"records": "/d", "next": "/n"}
GZIPPED = gzip.compress(b'{"id": 1}\n' * 3)


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        (Answer({"d": [{"id": 2}]}, 206, {"Content-Range": "items 1-1/5000"}), "5000"),
        (Answer({"d": []}, 202), "HTTP 202"),
        (Answer(b""), "the body is empty"),
        (Answer({"d": [{"id": 2}], "has_more": True}), "'/has_more' is true"),
        (Answer({"d": [{"id": 2}], "meta": {"total": 3}}), "2 were read"),
        (Answer(GZIPPED[:-6], headers={"Content-Encoding": "gzip"}), "cut short"),
    ],
)
def test_a_listing_that_is_incomplete_fails(job: Job, site: Site, last: Answer, cause: str):
    site.serve("/2", last)
    assert cause in job.error(site.serve("/", Answer({"d": [{"id": 1}], "n": "/2"})), **PAGED)


def test_a_link_that_is_not_followed_fails_unless_that_is_meant(job: Job, site: Site):
    url = site.serve("/", Answer({"d": [{"id": 1}], "next": "/2"}))
    assert "point 'next'" in job.error(url, records="/d")
    assert job.rows(url, records="/d", allow_partial=True) == "id\n1\n"


def test_a_rate_limit_by_403_and_an_answer_under_way_are_waited_for(job: Job, site: Site):
    limited = Answer(status=403, headers={"Retry-After": "1"})
    url = site.serve("/", limited, Answer(status=202), Answer([{"id": 1}]))
    assert job.rows(url) == "id\n1\n"


def test_a_dropped_handshake_is_tried_again(job: Job):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(60)
        process = job.start(f"https://127.0.0.1:{server.getsockname()[1]}/")
        for _ in range(5):
            server.accept()[0].close()
        assert "after 5 attempts" in job.finish(process, 1)


def test_a_password_with_no_user_is_sent(job: Job, site: Site):
    job.rows(site.serve("/", Answer([{"id": 1}])).replace("//", "//:tok@"))
    assert {token for _, token in site.requests} == {"Basic OnRvaw=="}
