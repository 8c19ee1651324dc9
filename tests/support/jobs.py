"""A small labelled set, and an API on a given Redis, for the tests of jobs and workers."""

import re
from contextlib import contextmanager

import cv2
import numpy as np

from service.jobs import runner
from service.samples.augmentation import add_noise, encode_image
from service.samples.objects import generate_tile
from service.settings import Settings
from service.store.collection_reader import Store
from service.store.connection import connect_redis
from tests.support.api import run_api

SMALL_COMPARISON = {
    "descriptors": ["lbp", "eoh+colour"],
    "embeddings": ["fda", "none"],
    "split": {"repeats": 2},
}
SMALL_ROBUSTNESS = {
    "runs": 2,
    "size": 200,
    "training_views": 2,
    "test_views": 2,
    "sigmas": [0, 0.3],
    "levels": [10, 30],
}


def generate_view_file(seed, number):
    rotation = cv2.getRotationMatrix2D((64, 64), number, 1)
    pixels = cv2.warpAffine(generate_tile(seed), rotation, (128, 128), borderMode=cv2.BORDER_REFLECT)
    return add_noise(pixels, 0.01, np.random.default_rng(number))


class JobTestService:
    """One collection, named `tiles`, and its jobs."""

    path = "/v1/collections/tiles"

    def __init__(self, http, store):
        self.http, self.store = http, store
        http.put(self.path, json={"method": "plain", "scene_search": False}).raise_for_status()

    def enrol(self, labels=("a", "b", "c"), views=range(6), first_seed=0):
        for seed, label in enumerate(labels, first_seed):
            files = [
                ("images", (f"{number}.png", encode_image(generate_view_file(seed, number))))
                for number in views
            ]
            self.http.post(f"{self.path}/examples", params={"label": label}, files=files).raise_for_status()

    def classify(self, seed, number):
        return self.http.post(
            f"{self.path}/classify", content=encode_image(generate_view_file(seed, number))
        ).json()

    def list_classes(self):
        return self.http.get(f"{self.path}/classes").json()["classes"]

    def post(self, kind, headers=None, **parameters):
        return self.http.post(
            "/v1/jobs", json={"kind": kind, "collection": "tiles", **parameters}, headers=headers
        )

    def submit(self, kind, **parameters):
        response = self.post(kind, **parameters)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def get_job(self, job_id):
        return self.http.get(f"/v1/jobs/{job_id}").json()

    def finish(self, job_id):
        """Do a worker's part in this process."""
        while work := runner.claim_task(self.store, job_id):
            runner.execute_task(work)
        return self.get_job(job_id)

    def run(self, kind, **parameters):
        job = self.finish(self.submit(kind, **parameters))
        assert job["status"] == "succeeded", job
        return job

    def list_job_keys(self):
        return {
            re.sub("[{}]", "", key.decode().split(":", 2)[2])
            for key in self.store.redis.scan_iter("ume:job:*")
        }


@contextmanager
def run_job_service(redis_url, **settings):
    with run_api(redis_url, **settings) as http, connect_redis(Settings(redis_url=redis_url)) as redis:
        yield JobTestService(http, Store(redis))
