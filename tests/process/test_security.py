"""TLS, the token and secrets, on real processes."""

import base64
import json
import os
import ssl
import subprocess
from http.client import HTTPConnection, HTTPSConnection

import pytest
from cluster import PATIENCE, eventually
from credentials import Credentials
from servers import ENV

PROTOS = ENV.parent / "proto/released.binpb"
PASSWORD = "written-out-password"
SECRET = "kept-on-the-worker"

COORDINATOR_METHODS = [
    *[f"tenon.v1.Jobs/{name}" for name in ("Submit", "Get", "Watch", "Cancel", "List")],
    "tenon.v1.Jobs/ListWorkers",
    "tenon.v1.Control/Attend",
]


@pytest.fixture(scope="module")
def strangers(tmp_path_factory):
    """Another cluster's credentials."""
    return Credentials(tmp_path_factory.mktemp("strangers"))


def grpcurl(address, *words, ca, token=None, reflect=False):
    """Gives what it prints, errors too."""
    command = [ENV / "envs/operations/bin/grpcurl", *(["-cacert", ca] if ca else ["-plaintext"])]
    command += [] if reflect else ["-protoset", PROTOS, "-d", "{}"]
    command += ["-H", f"authorization: Bearer {token}"] if token else []
    done = subprocess.run(
        [*command, address, *words], capture_output=True, text=True, timeout=PATIENCE
    )
    return done.stdout + done.stderr


def get(address, path, authorization=None, ca=None):
    """Over HTTPS if there is a `ca`."""
    if ca:
        context = ssl.create_default_context(cafile=ca)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        connection = HTTPSConnection(address, timeout=PATIENCE, context=context)
    else:
        connection = HTTPConnection(address, timeout=PATIENCE)
    try:
        headers = {"Authorization": authorization} if authorization else {}
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers
    finally:
        connection.close()


def test_workers_at_any_address_share_one_certificate(cluster, secured, workload, tmp_path):
    cluster.start()
    for host in ("127.0.0.2", "127.0.0.3"):
        cluster.spawn_worker(f"--listen={host}:0").joined()
    job = workload.job("join", tmp_path)
    report = cluster.finish(cluster.submit(*job.arguments()))
    job.check_done()
    assert [int(worker["bytes_received"]) > 0 for worker in report["workers"]] == [True, True]
    assert report["retried_tasks"] == 0


@pytest.mark.parametrize("flags", [[], ["tls"]])
def test_a_local_run_secures_its_workers(tenon, credentials, workload, tmp_path, flags):
    job = workload.job("lookup", tmp_path)
    env = credentials.variables() if flags else {"TENON_TLS_CA": str(credentials.ca)}
    command = [tenon, "run", *job.arguments(), "--workers=2"]
    subprocess.run(command, env=os.environ | env, check=True, timeout=PATIENCE)
    job.check_done()


@pytest.mark.parametrize("tls", [True, False])
def test_every_service_but_health_needs_the_token(cluster, secured, strangers, monkeypatch, tls):
    ca = secured.ca if tls else None
    for name in [] if tls else ["TENON_TLS_CERT", "TENON_TLS_KEY", "TENON_TLS_CA"]:
        monkeypatch.delenv(name)
    (worker,) = cluster.start(1)
    for address, methods in [
        (cluster.address, COORDINATOR_METHODS),
        (worker.address, ["tenon.v1.Exchange/Fetch"]),
    ]:
        for token, refusal in [(None, "token is missing"), (strangers.token, "token is wrong")]:
            for method in methods:
                assert refusal in grpcurl(address, method, ca=ca, token=token), method
            assert refusal in grpcurl(address, "list", ca=ca, token=token, reflect=True)
        listed = grpcurl(address, "list", ca=ca, token=secured.token, reflect=True)
        assert methods[0].split("/")[0] in listed
        assert "Unauthenticated" not in grpcurl(address, methods[0], ca=ca, token=secured.token)


def test_health_needs_no_token(cluster, secured, python_client):
    (worker,) = cluster.start(1)
    for address in (cluster.address, worker.address):
        answer = python_client(f"""
import grpc
trust = grpc.ssl_channel_credentials(open("{secured.ca}", "rb").read())
channel = grpc.secure_channel("{address}", trust, [("grpc.enable_http_proxy", 0)])
print(channel.unary_unary("/grpc.health.v1.Health/Check")(b"").hex())""")
        serving = "0801"
        assert answer == [serving]


def test_an_untrusted_certificate_is_refused_on_every_port(cluster, secured, strangers):
    cluster.start()
    worker = cluster.spawn_worker("--http=127.0.0.1:0")
    for process in (cluster.coordinator, worker):
        said = grpcurl(process.address, "list", ca=strangers.ca, token=secured.token, reflect=True)
        assert "certificate signed by unknown authority" in said
        with pytest.raises(ssl.SSLCertVerificationError):
            get(process.http_address, "/healthz", ca=strangers.ca)


def test_a_client_says_why_it_is_refused(cluster, secured, strangers, monkeypatch):
    cert, key = secured.issue("elsewhere", "DNS:elsewhere.invalid")
    servers = {
        "secure": [],
        "misnamed": [f"--tls-cert={cert}", f"--tls-key={key}"],
        "plain": ["--tls-cert", "", "--tls-key", "", "--tls-ca", ""],
    }
    started = {
        name: cluster.spawn("coordinator", "--listen=127.0.0.1:0", "--http", "", *flags)
        for name, flags in servers.items()
    }
    for name in secured.variables():
        monkeypatch.delenv(name)
    ca, token = f"--tls-ca={secured.ca}", f"--token-file={secured.token_file}"
    cases = [
        ("secure", [ca], 2, "the token is missing"),
        ("secure", [ca, f"--token-file={strangers.token_file}"], 2, "the token is wrong"),
        ("secure", [f"--tls-ca={strangers.ca}", token], 3, "its certificate is not trusted"),
        ("secure", [token], 3, "--tls-ca if it uses TLS"),
        ("misnamed", [ca, token], 3, "its certificate is for another host"),
        ("plain", [ca, token], 3, "it does not speak TLS"),
    ]
    clients = [
        cluster.spawn("wait", "job", f"--coordinator={started[server].address}", *flags)
        for server, flags, _, _ in cases
    ]
    for client, (_, _, status, message) in zip(clients, cases, strict=True):
        assert (client.wait(), bool(client.logged(message))) == (status, True), message


def test_a_worker_with_other_credentials_does_not_join(cluster, secured, strangers):
    cluster.start()
    foreign = [f"--tls-cert={strangers.cert}", f"--tls-key={strangers.key}"]
    cluster.spawn_worker(f"--token-file={strangers.token_file}").expect("the token is wrong")
    cluster.spawn_worker("--token-file", "").expect("the token is missing")
    cluster.spawn_worker(*foreign, f"--tls-ca={strangers.ca}").expect("certificate is not trusted")
    untrusted = cluster.spawn_worker(*foreign)
    assert untrusted.wait() == 2 and untrusted.logged("other workers would not trust")
    assert cluster.ask("workers") == []


def test_http_needs_the_token_but_for_probes(cluster, secured, strangers):
    cluster.start()
    worker = cluster.spawn_worker("--http=127.0.0.1:0")
    worker.joined()
    basic = "Basic " + base64.b64encode(f"anyone:{secured.token}".encode()).decode()
    for process, paths in [(cluster.coordinator, ["/", "/metrics"]), (worker, ["/metrics"])]:
        for ca in (secured.ca, None):
            for path in ("/healthz", "/readyz"):
                assert get(process.http_address, path, ca=ca)[0] == 200
            for path in [*paths, "/absent"]:
                for header in (None, f"Bearer {strangers.token}"):
                    status, _, headers = get(process.http_address, path, header, ca)
                    assert (status, headers["WWW-Authenticate"]) == (401, 'Basic realm="tenon"')
                for header in (f"Bearer {secured.token}", basic):
                    status = get(process.http_address, path, header, ca)[0]
                    assert status == (404 if path == "/absent" else 200), path


@pytest.mark.parametrize("command", ["coordinator", "worker"])
def test_bad_settings_are_refused_at_the_start(cluster, credentials, strangers, tmp_path, command):
    cluster.start()
    tls = [f"--tls-cert={credentials.cert}", f"--tls-key={credentials.key}"]
    tls += [f"--tls-ca={credentials.ca}"]
    token = f"--token-file={credentials.token_file}"
    (tmp_path / "blank").write_text("\n")
    usual = ["--listen=127.0.0.1:0", "--http=127.0.0.1:0"]
    usual += [f"--coordinator={cluster.address}"] if command == "worker" else []
    for flags, message in [
        (["--listen=0.0.0.0:0", *tls], "add --token-file"),
        (["--http=0.0.0.0:0", token], "add --tls-cert"),
        (tls[:1], "give both"),
        (tls[2:], "--tls-ca alone"),
        ([*tls, f"--tls-key={strangers.key}"], "not the key of --tls-cert"),
        ([*tls, f"--tls-key={credentials.cert}"], "holds no private key"),
        ([*tls, f"--tls-ca={credentials.key}"], "holds no certificate"),
        ([f"--token-file={tmp_path / 'blank'}"], "must hold one line"),
        ([f"--token-file={tmp_path / 'absent'}"], "No such file"),
    ]:
        process = cluster.spawn(command, *usual, *flags)
        assert (process.wait(), bool(process.logged(message))) == (2, True), message


def stored(cluster):
    return b"".join(file.read_bytes() for file in (cluster.folder / "state").iterdir())


def reader_of(postgres, tmp_path, password):
    """A pipeline that the server refuses, and its flags."""
    pipeline = tmp_path / "read.yaml"
    steps = [
        {"name": "in", "read_sql": {"connection": "db", "sql": "select 1 as n"}},
        {"name": "out", "write_file": {"input": "in", "path": "out.csv"}},
    ]
    pipeline.write_text(json.dumps({"transforms": steps}))
    return [pipeline, "--connection", "db=" + postgres.replace("tenon@", f"nobody:{password}@")]


def test_secrets_show_nowhere(cluster, secured, postgres, tmp_path, monkeypatch):
    monkeypatch.setenv("TENON_SECRET_DB", SECRET)
    cluster.start()
    jobs = [cluster.submit(*reader_of(postgres, tmp_path, p)) for p in (PASSWORD, "${secret:db}")]
    seen = [stored(cluster).decode("latin-1")]
    assert "${secret:db}" in seen[0]
    cluster.coordinator.kill()
    first_log = cluster.coordinator.log
    cluster.start_coordinator()

    def pages():
        paths = ["/metrics", "/api/jobs", *[f"/api/job?id={job}" for job in jobs]]
        address = cluster.coordinator.http_address
        answers = [get(address, path, f"Bearer {secured.token}") for path in paths]
        assert {status for status, _, _ in answers} == {200}
        return [body for _, body, _ in answers]

    seen += pages()
    worker = cluster.spawn_worker()
    for job in jobs:
        done = cluster.client("wait", job)
        assert "password authentication failed" in done.stderr
        seen += [done.stderr, cluster.output("status", job, "--json")]
    seen += [*pages(), stored(cluster).decode("latin-1")]
    seen += first_log + cluster.coordinator.log + worker.log
    for secret in (PASSWORD, SECRET, secured.token):
        assert [text for text in seen if secret in text] == []


def test_encrypted_jobs_outlast_a_change_of_token(
    cluster, secured, strangers, postgres, tmp_path, monkeypatch
):
    def restart(**variables):
        cluster.coordinator.kill()
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        cluster.start_coordinator()

    cluster.start()
    kept, dropped = [cluster.submit(*reader_of(postgres, tmp_path, PASSWORD)) for _ in range(2)]
    restart(TENON_TOKEN_FILE=strangers.token_file)
    for job in cluster.ask("jobs"):
        assert job["state"] == "JOB_STATE_QUEUED" and "--old-token-file" in job["warnings"][0]
    assert cluster.ask("cancel", dropped)["state"] == "JOB_STATE_CANCELLED"

    restart(TENON_OLD_TOKEN_FILE=secured.token_file)
    assert PASSWORD.encode() not in stored(cluster)
    restart(TENON_OLD_TOKEN_FILE="")
    assert [(job["state"], job["warnings"]) for job in cluster.ask("jobs")] == [
        ("JOB_STATE_QUEUED", []),
        ("JOB_STATE_CANCELLED", []),
    ]
    cluster.spawn_worker()
    assert "password authentication failed" in cluster.client("wait", kept).stderr


def test_a_readable_password_is_warned_of_and_wiped(cluster, postgres, tmp_path):
    (tmp_path / "state").mkdir()
    cluster.start()
    cluster.submit(*reader_of(postgres, tmp_path, PASSWORD))
    cluster.coordinator.expect("holds a password")
    assert PASSWORD.encode() in stored(cluster)
    assert {file.stat().st_mode & 0o777 for file in (tmp_path / "state").iterdir()} == {0o600}
    cluster.spawn_worker()
    eventually(lambda: cluster.ask("jobs")[0]["state"] == "JOB_STATE_FAILED", "the job fails")
    assert PASSWORD.encode() not in stored(cluster)
