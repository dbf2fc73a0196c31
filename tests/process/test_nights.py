"""Random nights of a star-schema load, with reruns and killed workers, against a model."""

import random
from collections import Counter
from dataclasses import dataclass, field

import pytest
from pipelines import step

KEYS = "abcdef"
DIM = {"table": "dim", "keys": "k", "update": True, "inferred": "guess", "current": "is_current"}
STEPS = [
    step("people", "read_file", path="people.csv"),
    step(
        "load",
        "dimension_lookup",
        input="people",
        attributes=["city", {"name": "mail", "on_change": "punch_through"}],
        on_absent="close",
        **DIM,
    ),
    step("orders", "read_sql", table="orders", incremental="day"),
    step("keyed", "dimension_lookup", after="load", input="orders", **DIM),
    step(
        "seen", "dimension_lookup", input="keyed", table="dim", keys="k", surrogate_key_as="again"
    ),
    step("facts", "write_sql", input="seen", table="facts"),
    step("rejects", "write_sql", input="facts.rejected", table="rejects"),
]


@dataclass
class Version:
    number: int
    city: str = ""
    mail: str = ""
    guess: bool = False
    open: bool = True


@dataclass
class Model:
    """Handles one row at a time."""

    dim: dict = field(default_factory=dict)
    facts: list = field(default_factory=list)
    rejects: list = field(default_factory=list)

    def current(self, key):
        return next((version for version in self.dim.get(key, []) if version.open), None)

    def add(self, key, **values):
        versions = self.dim.setdefault(key, [])
        versions.append(Version(len(versions) + 1, **values))
        return versions[-1]

    def night(self, people, orders):
        for key, (city, mail) in people.items():
            version = self.current(key)
            if version and version.guess:
                version.city, version.guess = city, False
            elif version is None or version.city != city:
                if version:
                    version.open = False
                self.add(key, city=city)
            for each in self.dim[key]:
                each.mail = mail
        for key in self.dim.keys() - people.keys():
            if (version := self.current(key)) and not version.guess:
                version.open = False
        for number, key, quantity in orders:
            version = self.current(key) or self.add(key, guess=True)
            (self.facts if quantity > 0 else self.rejects).append(
                f"{number},{key},{version.number}"
            )

    def versions(self):
        return Counter(
            f"{key},{v.number},{v.city},{int(v.guess)},{int(v.open)}"
            for key, versions in self.dim.items()
            for v in versions
        )

    def mails(self):
        return {f"{k},{v.mail}" for k in self.dim if (v := self.current(k)) and not v.guess}


def check(database, model):
    flags = "case when guess then 1 else 0 end, case when is_current then 1 else 0 end"
    assert (
        Counter(database.sql(f"select k, version, city, {flags} from dim where id > 0"))
        == model.versions()
    )
    assert (
        set(database.sql("select k, mail from dim where is_current and not guess")) == model.mails()
    )
    for table, want in [("facts", model.facts), ("rejects", model.rejects)]:
        joined = f"{table} f join dim d on d.id = f.id and d.id = f.again"
        assert database.sql(f"select n, d.k, version from {joined} order by n") == want
        assert database.sql(f"select count(*) from {table}") == [str(len(want))]
    overlaps = (
        "a.k = b.k and a.id < b.id and a.valid_from < b.valid_to and b.valid_from < a.valid_to"
    )
    assert database.sql(f"select a.id from dim a, dim b where {overlaps}") == []


@pytest.mark.parametrize("seed", range(2))
def test_random_nights(cluster, pipelines, database, seed):
    dice = random.Random(f"{seed} {database.kind}")
    database.sql(
        "create table orders (n int, k varchar(9), qty int, day int);\n"
        "create table facts (n int, k text, qty int check (qty > 0), day int, id int, again int)"
    )
    cluster.start(0)
    model, numbers, day = Model(), iter(range(1000)), 0
    path = pipelines.save(*STEPS)
    for _ in range(5):
        people = {
            key: (dice.choice("xy"), dice.choice("pq"))
            for key in dice.sample(KEYS, dice.randint(1, 5))
        }
        (path.parent / "people.csv").write_text(
            "k,city,mail\n" + "".join(f"{k},{city},{mail}\n" for k, (city, mail) in people.items())
        )
        orders = [
            (next(numbers), dice.choice(KEYS), dice.randint(-1, 4))
            for _ in range(dice.randint(1, 6))
        ]
        for number, key, quantity in orders:
            day += dice.random() < 0.2
            database.sql(f"insert into orders values ({number}, '{key}', {quantity}, {day})")
        model.night(people, orders)

        doomed = cluster.spawn_worker(
            pause_at=dice.choice(["scan", "scan:2", "commit", "committed"])
        )
        job = cluster.submit(path, "--batch-rows", str(dice.choice([1, 1000])))
        assert cluster.paused() is doomed
        doomed.kill()
        cluster.pause_again()
        survivor = cluster.spawn_worker()
        cluster.finish(job)
        check(database, model)
        if dice.random() < 0.5:
            cluster.finish(cluster.submit(path))
            check(database, model)
        survivor.kill()
