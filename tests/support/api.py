"""The API on a thread of the test's own process, and small images for it."""

import logging
import socket
import threading
from contextlib import contextmanager
from functools import cache

import httpx
import numpy as np
import uvicorn

from api.app import create_app
from api.protocol import Protocol
from service.recognition.plain import compute_image_moments
from service.samples.augmentation import encode_image
from service.samples.objects import generate_tile
from service.settings import Settings
from service.uploads.upload import FULL_IMAGE, decode_upload
from tests.support.polling import wait_until

PLAIN = {"method": "plain", "levels": 20}


@contextmanager
def run_api(redis_url, **settings):
    """A client of a new replica. Its `app` is the application."""
    app = create_app(Settings(redis_url=redis_url, **{"log_level": "warning", **settings}))
    server = uvicorn.Server(uvicorn.Config(app, http=Protocol, log_config=None, access_log=False, ws="none"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_until(lambda: server.started)
            with httpx.Client(base_url=url, timeout=60, trust_env=False, verify=False) as client:
                client.app = app
                yield client
        finally:
            server.should_exit = True
            thread.join()
            logging.getLogger().setLevel(logging.WARNING)


@cache
def generate_image_file(seed):
    return encode_image(generate_tile(seed))


def compute_reference_mean(files, levels=PLAIN["levels"]):
    """The mean projection by the paper's definition, without the service's subspace functions."""
    level = -(-np.arange(256) * levels // 255)
    total = np.zeros((levels, levels))
    for file in files:
        by_grey = compute_image_moments(decode_upload(file, FULL_IMAGE, Settings().limits))
        basis = np.linalg.qr([by_grey[level == each].sum(0) for each in range(1, levels + 1)])[0]
        total += basis @ basis.T
    top = np.linalg.eigh(total)[1][:, -3:]
    return top @ top.T


class CollectionClient:
    """One collection, through one replica."""

    def __init__(self, client, name):
        self.client, self.name, self.path = client, name, f"/v1/collections/{name}"

    def send(self, method, path="", **options):
        return self.client.request(method, self.path + path, **options)

    def request_json(self, method, path="", **options):
        response = self.send(method, path, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def create(self, **settings):
        self.request_json("PUT", json=settings)
        return self

    def enrol(self, label, seed):
        return self.request_json(
            "POST", "/examples", params={"label": label}, content=generate_image_file(seed)
        )["examples"][0]

    def classify(self, seed, **parameters):
        return self.request_json("POST", "/classify", params=parameters, content=generate_image_file(seed))

    def get_counts(self):
        return {
            each["label"]: each["count"]
            for each in self.request_json("GET", "/classes?limit=1000")["classes"]
        }

    def get_mean(self, class_id):
        return np.array(self.request_json("GET", f"/classes/{class_id}")["projection"])


def parse_problem(response):
    """The status and code of a response that must be a problem document."""
    assert response.headers["content-type"] == "application/problem+json", response.text
    assert response.json()["status"] == response.status_code
    return response.status_code, response.json()["code"]
