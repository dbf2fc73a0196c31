"""The status page, in headless Chromium against a real cluster.

With TENON_SCREENSHOTS set to a folder, pictures of it are left there.
"""

import http.client
import json
import os
import sqlite3
from contextlib import closing
from itertools import combinations
from pathlib import Path

import pytest
from browser import Browser
from pipelines import rows, step

HOSTILE = [
    "<img src=x onerror=document.title='run'>",
    '"><script>document.title="run"</script>',
    "</div></foreignObject><b id=bold>&amp;</b>",
    "__proto__",
]


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("chromium"))
    yield browser
    browser.close()


@pytest.fixture
def browser(chromium, cluster):
    """Its page must raise no error, and ask nothing of anyone but the coordinator."""
    cluster.start()
    with chromium.tab():
        yield chromium
    assert chromium.faults == []
    assert [url for url in chromium.requests if not url.startswith(home(cluster))] == []


def home(cluster):
    return f"http://{cluster.coordinator.http_address}/"


def submit(cluster, name, *steps, flags=()):
    pipeline = {"name": name, "connections": {"db": "sqlite:shop.db"}, "transforms": steps}
    (cluster.folder / "pipeline.json").write_text(json.dumps(pipeline))
    return cluster.submit(cluster.folder / "pipeline.json", *flags)


def picture(browser, name):
    if folder := os.environ.get("TENON_SCREENSHOTS"):
        browser.screenshot(Path(folder) / f"{name}.png")


def trivial(cluster, name):
    sink = step("out", "write_file", input="in", path="out.csv")
    return submit(cluster, name, rows("in", "k int64", "1"), sink)


def test_a_job_is_drawn_as_it_waits_and_runs(cluster, browser):
    folder = cluster.folder
    orders = (
        f"{n},{n * 7 % 20_000},{'sku' if n % 25 == 3 else 'SKU'}-{int(400 ** (n % 997 / 997))}\n"
        for n in range(120_000)
    )
    (folder / "orders.csv").write_text("order_id,customer_id,sku\n" + "".join(orders))
    customers = (f"{n},{n % 12}\n" for n in range(19_700))
    (folder / "customers.csv").write_text("customer_id,region\n" + "".join(customers))
    with closing(sqlite3.connect(folder / "shop.db")) as db, db:
        db.execute("create table products (sku text primary key, price real)")
        db.executemany("insert into products values (?, 2)", [[f"SKU-{n}"] for n in range(400)])
    job = submit(
        cluster,
        "enrich-orders",
        step("orders", "read_file", path="orders.csv"),
        step("customers", "read_file", path="customers.csv"),
        step("known", "join", left="orders", right="customers", keys="customer_id", type="left"),
        step("priced", "database_lookup", input="known", table="products", keys="sku"),
        step("report", "write_file", input="priced", path="priced.parquet"),
        step("to_review", "write_file", input="priced.rejected", path="review.csv"),
        flags=["--split-bytes=500000", "--job-key=orders-2026-01-31"],
    )

    browser.open(home(cluster))
    browser.expect("#workers", "No workers")
    browser.expect("#jobs .state", "queued")
    browser.click("#jobs a")
    browser.expect("h1", "enrich-orders")
    assert browser.texts(".node .rows") == ["0 rows"] * 6
    assert sorted(browser.texts(".edge")) == ["", "", "left", "rejected", "right"]

    browser.evaluate("window.kept = document.querySelector('.node')")
    cluster.spawn_worker()
    cluster.spawn_worker()
    browser.expect(".title .state", "succeeded")
    assert browser.evaluate("window.kept.isConnected"), "the page changes in place"
    nodes = dict(zip(browser.texts(".node .name"), browser.texts(".node"), strict=True))
    assert "120,000 rows98.5% matchedbroadcast" in nodes["known"]
    assert "115,200 rows96% matchedcache 9" in nodes["priced"]
    browser.expect("#matches .notice", "would match but for case")
    browser.expect("#matches .side", "1,800 of 120,000 rows unmatched")
    browser.expect("#matches li", "sku = 'SKU-1'about")

    boxes = browser.each(".node", "e.getBoundingClientRect().toJSON()")
    for a, b in combinations(boxes, 2):
        assert any(p["right"] < q["left"] or p["bottom"] < q["top"] for p, q in [(a, b), (b, a)])
    assert browser.each(".node", "e.scrollHeight <= e.clientHeight") == [True] * 6

    browser.resize(1280, 1010)
    colours = set()
    for scheme in ("light", "dark"):
        browser.prefer(scheme)
        colours.update(browser.each("body", "getComputedStyle(e).backgroundColor"))
        picture(browser, f"job-{scheme}")
    assert len(colours) == 2
    browser.resize(400, 900)
    assert browser.evaluate("document.documentElement.scrollWidth") == 400
    picture(browser, "job-narrow")

    browser.resize(1280, 600)
    browser.click(".brand")
    browser.expect("#jobs code", job)
    browser.expect("#workers .state", "ready")
    picture(browser, "cluster")
    cluster.coordinator.kill()
    browser.expect("#link", "out of reach")


def test_names_keys_warnings_and_errors_that_hold_html_stay_text(cluster, browser):
    left, right, joined, sink = HOSTILE
    cluster.spawn_worker()
    good = submit(
        cluster,
        left,
        rows(left, f"{right} string", "<i>a</i>", "<i>a</i>"),
        rows(right, f"{right} string", "<I>A</I>", "<I>A</I>"),
        step(joined, "stream_lookup", input=left, lookup=right, keys=right),
        step(sink, "write_file", input=joined, path="out.csv"),
        flags=["--job-key", right],
    )
    cluster.finish(good)
    # Its graph is a cycle, and names a transform that is not there.
    bad = submit(cluster, joined, step(left, "filter", input=[left, right], where="true"))

    def assert_nothing_ran():
        assert browser.texts("main :is(img, script, i, #bold)") == []
        assert browser.evaluate("document.title") != "run"

    browser.open(f"{home(cluster)}#{good}")
    browser.expect("h1", left)
    assert browser.texts(".node .name") == browser.each(".node", "e.title") == HOSTILE
    browser.expect(".title", right)
    browser.expect("#notices .warned", f"{right} = '<I>A</I>'")
    browser.expect("#matches .notice", f"{right} = '<i>a</i>' in input")
    assert_nothing_ran()
    picture(browser, "hostile")

    browser.open(f"{home(cluster)}#{bad}")
    browser.expect("#notices .bad", left)
    assert_nothing_ran()
    browser.open(f"{home(cluster)}#")
    browser.expect("#jobs .brief.bad", left)
    assert browser.texts("#jobs a") == [joined, left]
    assert_nothing_ran()
    browser.open(f"{home(cluster)}#<i>gone</i>")
    browser.expect(".notice", "there is no job")
    assert_nothing_ran()


def test_cancel_asks_first(cluster, browser):
    job = trivial(cluster, "waits")
    browser.open(f"{home(cluster)}#{job}")
    browser.expect("button", "Cancel job")
    browser.click("button")
    browser.click("[data-action=keep]")
    assert cluster.ask("status", job)["state"] == "JOB_STATE_QUEUED"
    browser.click("button")
    browser.click("[data-action=cancel]")
    browser.expect(".title .state", "cancelled")
    assert cluster.ask("status", job)["state"] == "JOB_STATE_CANCELLED"
    assert browser.texts("button") == []


def test_a_stream_shows_its_lag_and_a_join_its_spill(cluster, browser):
    events = [{"op": "c", "source": {"table": "t"}, "after": {"id": key}} for key in range(3)]
    (cluster.folder / "log.jsonl").write_text("".join(json.dumps(each) + "\n" for each in events))
    (cluster.folder / "wide.csv").write_text(
        "k,text\n" + "".join(f"{key},{'x' * 1000}\n" for key in range(4000))
    )
    cluster.spawn_worker("--memory=2MiB")
    stream = submit(
        cluster,
        "stream",
        step("t", "read_changes", path="log.jsonl", table="t", primary_key="id"),
        step("out", "write_file", input="t", path="changes/", format="csv"),
    )
    spills = submit(
        cluster,
        "spills",
        step("wide", "read_file", path="wide.csv"),
        step("twice", "join", left="wide", right="wide", keys="k"),
        step("out", "write_file", input="twice", path="out.csv"),
    )
    browser.open(f"{home(cluster)}#{stream}")
    browser.expect(".tiles", "Lag0.00 s, 0 BCaught upyes")
    browser.open(f"{home(cluster)}#{spills}")
    browser.expect(".node .chip", "spilled")
    browser.expect(".node .chip", "partitioned")
    assert browser.each(".node", "e.scrollHeight <= e.clientHeight") == [True] * 3
    picture(browser, "spill")


def test_only_the_page_itself_can_cancel(cluster):
    cluster.start()
    job = trivial(cluster, "waits")

    def send(method, path, **headers):
        with closing(http.client.HTTPConnection(cluster.coordinator.http_address)) as connection:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            assert not response.getheader("Access-Control-Allow-Origin")
            assert "frame-ancestors 'none'" in response.getheader("Content-Security-Policy")
            return response.status

    # All that a link, a form or a script of another site can have a browser send.
    cancel, own = f"/api/cancel?id={job}", {"X-Tenon-Request": "1"}
    assert [send(method, cancel) for method in ("GET", "POST", "OPTIONS")] == [405, 403, 405]
    assert send("POST", cancel, **own, Host="elsewhere.test") == 403
    assert send("GET", "/api/jobs", Host="elsewhere.test:7080") == 403
    assert cluster.ask("status", job)["state"] == "JOB_STATE_QUEUED"

    assert send("POST", "/api/cancel?id=none", **own) == 404
    assert send("POST", cancel, **own, Host="localhost:7080") == 200
    assert cluster.ask("status", job)["state"] == "JOB_STATE_CANCELLED"


def test_the_token_is_the_password_of_the_page(cluster, chromium):
    token, file = "0123456789abcdef" * 2, cluster.folder / "token"
    file.write_text(token)
    flags = ["--listen=127.0.0.1:0", "--http=127.0.0.1:0", f"--token-file={file}"]
    coordinator = cluster.spawn("coordinator", *flags)
    with chromium.tab():
        chromium.open(f"http://anyone:{token}@{coordinator.http_address}/")
        chromium.expect("#jobs", "No jobs yet")
