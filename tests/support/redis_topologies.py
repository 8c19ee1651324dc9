"""A Redis Cluster and a Sentinel deployment on loopback, and a client workload to run against them."""

import itertools
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import redis
from redis.backoff import NoBackoff
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.retry import Retry

from cli.server.supervisor import ChildProcess
from tests.support.api import PLAIN, generate_image_file
from tests.support.polling import wait_until

HOST = "127.0.0.1"
PASSWORD = "loopback-only"
NODE_TIMEOUT_MILLISECONDS = 1500
DATA_OPTIONS = f"""
appendonly yes
appendfsync always
save ""
masterauth {PASSWORD}
repl-diskless-sync-delay 0
repl-ping-replica-period 1
"""


def find_free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


class Node(ChildProcess):
    """A Redis process. `call` returns raw responses."""

    def __init__(self, binary, directory, options, *arguments):
        directory.mkdir()
        self.directory, self.port = directory, find_free_port()
        common = f"bind {HOST}\nport {self.port}\nlogfile log\nrequirepass {PASSWORD}\n"
        (directory / "redis.conf").write_text(common + options)
        super().__init__(
            "Redis", [binary, "redis.conf", *arguments], environment={"LC_ALL": "C"}, directory=directory
        )
        self.client = redis.Redis(HOST, self.port, password=PASSWORD, protocol=2, retry=Retry(NoBackoff(), 0))
        wait_until(self._is_listening)

    def call(self, *command):
        return self.client.execute_command(*command)

    def close(self):
        self.client.close()
        self.kill()

    def _is_listening(self):
        with suppress(redis.ConnectionError):
            return self.client.ping()


def format_url(topology, nodes, suffix=""):
    return f"redis+{topology}://:{PASSWORD}@{','.join(f'{HOST}:{node.port}' for node in nodes)}{suffix}"


def is_replicating(node):
    info = node.client.info("replication")
    return info.get("master_link_status") == "up" and info["slave_repl_offset"] > 0


class Cluster:
    """Three primaries with a replica each, and `spare`, a primary that has no hash slot yet."""

    def __init__(self, start_node):
        options = f"cluster-enabled yes\ncluster-node-timeout {NODE_TIMEOUT_MILLISECONDS}\n"
        options += "cluster-allow-replica-migration no\n"
        bus_ports, self.nodes = [], []
        for _ in range(7):
            bus_ports.append(find_free_port())
            self.nodes.append(start_node(f"{DATA_OPTIONS}{options}cluster-port {bus_ports[-1]}\n"))
        primaries, replicas, self.spare = self.nodes[:3], self.nodes[3:6], self.nodes[6]
        self.url = format_url("cluster", primaries)
        for epoch, node in enumerate(self.nodes, 1):
            node.id = node.call("CLUSTER", "MYID").decode()
            node.call("CLUSTER", "SET-CONFIG-EPOCH", epoch)
        bounds = [REDIS_CLUSTER_HASH_SLOTS * index // 3 for index in range(4)]
        for node, (start, end) in zip(primaries, itertools.pairwise(bounds), strict=True):
            node.call("CLUSTER", "ADDSLOTSRANGE", start, end - 1)
        for (node, _), (other, bus_port) in itertools.combinations(
            zip(self.nodes, bus_ports, strict=True), 2
        ):
            node.call("CLUSTER", "MEET", HOST, other.port, bus_port)
        for primary, replica in zip(primaries, replicas, strict=True):
            wait_until(lambda: primary.id.encode() in replica.call("CLUSTER", "NODES"))  # noqa: B023
            replica.call("CLUSTER", "REPLICATE", primary.id)
        wait_until(lambda: all(map(is_replicating, replicas)) and all(map(self._is_converged, self.nodes)))

    def find_primary(self, tag):
        slot = key_slot(tag.encode())
        ranges = self.spare.call("CLUSTER", "SLOTS")
        port = next(primary[1] for start, end, primary, *_ in ranges if start <= slot <= end)
        return next(node for node in self.nodes if node.port == port)

    @contextmanager
    def migrate_slot(self, tag, target):
        """Move the slot of `tag` as `redis-cli --cluster reshard` does. The block runs halfway."""
        slot, source = key_slot(tag.encode()), self.find_primary(tag)

        def move_keys(count):
            if keys := source.call("CLUSTER", "GETKEYSINSLOT", slot, count):
                source.client.migrate(HOST, target.port, keys, 0, 10_000, auth=PASSWORD)
            return keys

        target.call("CLUSTER", "SETSLOT", slot, "IMPORTING", source.id)
        source.call("CLUSTER", "SETSLOT", slot, "MIGRATING", target.id)
        try:
            yield move_keys
        finally:
            wait_until(lambda: not move_keys(100))
            for node in (target, source):
                node.call("CLUSTER", "SETSLOT", slot, "NODE", target.id)
            wait_until(lambda: self.find_primary(tag) is target)

    def _is_converged(self, node):
        is_ok = b"cluster_state:ok" in node.call("CLUSTER", "INFO")
        return is_ok and node.call("CLUSTER", "NODES").count(b"slave") == 3


class SentinelDeployment:
    """A primary, its replica and one Sentinel."""

    def __init__(self, start_node):
        self.primary = start_node(DATA_OPTIONS)
        self.replica = start_node(f"{DATA_OPTIONS}replicaof {HOST} {self.primary.port}\n")
        wait_until(lambda: is_replicating(self.replica))  # so that Sentinel's first INFO lists it
        options = f"""
sentinel monitor main {HOST} {self.primary.port} 1
sentinel auth-pass main {PASSWORD}
sentinel down-after-milliseconds main {NODE_TIMEOUT_MILLISECONDS}
sentinel failover-timeout main {2 * NODE_TIMEOUT_MILLISECONDS}
"""
        self.sentinel = sentinel = start_node(options, "--sentinel")
        self.url = format_url("sentinel", [sentinel], f"/main?sentinel_password={PASSWORD}")
        wait_until(lambda: any(b"ok" in row for row in sentinel.call("SENTINEL", "REPLICAS", "main")))


@contextmanager
def run_nodes(binary, directory):
    """Yield a function that starts a `Node` from its configuration text."""
    nodes = []

    def start_node(options, *arguments):
        nodes.append(Node(binary, directory / f"node-{len(nodes)}", options, *arguments))
        return nodes[-1]

    try:
        yield start_node
    finally:
        for node in nodes:
            node.close()


@contextmanager
def run_worker(redis_url):
    environment = os.environ | {"UME_REDIS_URL": redis_url}
    with subprocess.Popen([sys.executable, "-m", "workers.main"], env=environment) as worker:
        try:
            yield
        finally:
            worker.kill()


def request_until_served(api, method, path, **options):
    """Repeat a request after each 503, as the client library does, and return its successful response."""
    (response,) = wait_until(
        lambda: [each] if (each := api.request(method, path, **options)).status_code != 503 else None
    )
    assert response.is_success, response.text
    return response


class Workload:
    """Enrols into a new collection and classifies, continuously, and checks what was acknowledged."""

    def __init__(self, api, name):
        self._api, self._name, self._path = api, name, f"/v1/collections/{name}"
        self._labels = []
        self._stopping = threading.Event()
        request_until_served(api, "PUT", self._path, json=PLAIN)

    @contextmanager
    def run(self):
        with ThreadPoolExecutor(1) as executor:
            self._future = executor.submit(self._enrol_and_classify)
            try:
                self.wait_for_progress()
                yield self
                self.wait_for_progress()
            finally:
                self._stopping.set()
            self._future.result()
        classes = request_until_served(self._api, "GET", f"{self._path}/classes?limit=1000").json()["classes"]
        assert {each["label"]: each["count"] for each in classes} == dict.fromkeys(self._labels, 1)

    def wait_for_progress(self):
        expected_count = len(self._labels) + 2
        wait_until(lambda: len(self._labels) >= expected_count or self._future.done())

    def submit_refit(self, levels):
        request = {"kind": "refit", "collection": self._name, "settings": {"levels": levels}}
        headers = {"Idempotency-Key": f"{self._name}-{levels}"}
        return request_until_served(self._api, "POST", "/v1/jobs", json=request, headers=headers).json()["id"]

    def wait_for_job(self, job_id):
        def get_finished_job():
            job = request_until_served(self._api, "GET", f"/v1/jobs/{job_id}").json()
            return job["finished_at"] and job

        job = wait_until(get_finished_job)
        assert job["status"] == "succeeded", job
        assert (
            request_until_served(self._api, "GET", self._path).json()["levels"]
            == job["request"]["settings"]["levels"]
        )

    def _enrol_and_classify(self):
        while not self._stopping.wait(0.05):
            label, image = str(len(self._labels)), generate_image_file(len(self._labels))
            request_until_served(self._api, "POST", f"{self._path}/examples?label={label}", content=image)
            self._labels.append(label)
            result = request_until_served(self._api, "POST", f"{self._path}/classify", content=image).json()
            assert result["matches"][0]["label"] == label
