"""librdkafka's mock cluster on loopback, with a client to fill and read its topics."""

import ctypes
import json
import time
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path

from cluster import PATIENCE

PRODUCER, CONSUMER = 0, 1
COPY, PARTITION_EOF = 2, -191
TOPIC_HANDLE, PARTITION, VALUE, KEY, FLAGS, HEADER = 2, 3, 4, 5, 7, 9


class Message(ctypes.Structure):
    _fields_ = [
        ("error", c_int),
        ("topic", c_void_p),
        ("partition", c_int32),
        ("value", c_void_p),
        ("value_size", c_size_t),
        ("key", c_void_p),
        ("key_size", c_size_t),
    ]


LIBRARY = ctypes.CDLL(str(Path(__file__).parents[2] / ".env/lib/librdkafka.so.1"))


def call(name, *arguments, gives=c_int):
    function = getattr(LIBRARY, f"rd_kafka_{name}")
    function.restype = gives
    return function(*arguments)


def make(name, *arguments):
    made = call(name, *arguments, gives=c_void_p)
    assert made, name
    return c_void_p(made)


def client(role, settings):
    conf = make("conf_new")
    for name, value in ({"log_level": "0", "reconnect.backoff.max.ms": "100"} | settings).items():
        assert call("conf_set", conf, name.encode(), value.encode(), None, c_size_t(0)) == 0
    return make("new", role, conf, None, c_size_t(0))


def encoded(value):
    return value if value is None or isinstance(value, bytes) else json.dumps(value).encode()


class Kafka:
    def __init__(self, brokers=1):
        self._host = client(PRODUCER, {})
        self._mock = make("mock_cluster_new", self._host, brokers)
        self.addresses = call("mock_cluster_bootstraps", self._mock, gives=c_char_p).decode()
        self.url = f"kafka://{self.addresses}"
        self._producer = client(
            PRODUCER, {"bootstrap.servers": self.addresses, "max.in.flight": "1"}
        )
        self._partitions = {}

    def close(self):
        call("destroy", self._producer)
        call("mock_cluster_destroy", self._mock)
        call("destroy", self._host)

    def create(self, topic, partitions=1):
        self.mock("topic_create", topic.encode(), partitions, 1)
        self._partitions[topic] = partitions

    def mock(self, name, *arguments):
        assert call(f"mock_{name}", self._mock, *arguments) == 0

    def forward_to(self, other):
        """Sends this cluster's clients on to another."""
        host, port = other.addresses.split(":")
        call("mock_broker_set_host_port", self._mock, 1, host.encode(), int(port))

    def fail_topic(self, topic, error):
        call("mock_topic_set_error", self._mock, topic.encode(), error)

    def refuse_next(self, request, error):
        call("mock_push_request_errors_array", self._mock, request, c_size_t(1), (c_int * 1)(error))

    def send(self, topic, *messages, partition=0, header=None):
        """Each is a value, or a tuple of key, value and perhaps a header's name.

        All but bytes and None go as JSON."""
        if topic not in self._partitions:
            self.create(topic)
        handle = make("topic_new", self._producer, topic.encode(), None)
        for message in messages:
            parts = message if isinstance(message, tuple) else (None, message)
            key, value = map(encoded, parts[:2])
            name = [*parts, header][2]
            fields = [TOPIC_HANDLE, handle, PARTITION, partition, FLAGS, COPY]
            fields += [
                VALUE,
                value,
                c_size_t(len(value or b"")),
                KEY,
                key,
                c_size_t(len(key or b"")),
            ]
            fields += [HEADER, name.encode(), b"", c_size_t(0)] if name else []
            assert call("producev", self._producer, *fields, 0) == 0
        assert call("flush", self._producer, int(PATIENCE * 1000)) == 0
        call("topic_destroy", handle)

    def partitions(self, topic):
        """Gives each partition's (key, value) pairs, as text or None."""
        settings = {"enable.partition.eof": "true", "fetch.wait.max.ms": "5"}
        consumer = client(CONSUMER, settings | {"bootstrap.servers": self.addresses})
        handle = make("topic_new", consumer, topic.encode(), None)
        try:
            return [list(self._read(handle, each)) for each in range(self._partitions[topic])]
        finally:
            call("topic_destroy", handle)
            call("destroy", consumer)

    def compacted(self, topic):
        """Gives the rows that are left once each key has only its last message."""
        values = dict(self.messages(topic)).values()
        return sorted((json.loads(value) for value in values if value), key=json.dumps)

    def messages(self, topic):
        return [message for partition in self.partitions(topic) for message in partition]

    def _read(self, topic, partition):
        def text(data, size):
            return ctypes.string_at(data, size).decode() if data else None

        assert call("consume_start", topic, partition, c_int64(0)) == 0
        deadline, error = time.monotonic() + PATIENCE, 0
        while error != PARTITION_EOF:
            assert time.monotonic() < deadline
            if found := call("consume", topic, partition, 100, gives=POINTER(Message)):
                got = found.contents
                if (error := got.error) == 0:
                    yield text(got.key, got.key_size), text(got.value, got.value_size)
                call("message_destroy", found)
        call("consume_stop", topic, partition)
