import json
from pathlib import Path

import numpy as np

from service.samples.augmentation import encode_image, render_view
from service.samples.objects import generate_tile


def write_image(name, pixels):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(encode_image(pixels))


def test_a_directory_is_evaluated_and_a_failure_is_enrolled(ume, collection):
    write_image("scans/a.png", generate_tile(0))
    for name, seed in (("a/1.png", 0), ("a/2.png", 1), ('other "x"/1.png', 2)):
        write_image(f"photos/{name}", render_view(generate_tile(seed), np.random.default_rng(0)).pixels)
    Path("photos/a/broken.png").write_text("text")
    ume("enrol", collection, "scans")

    run = ume("evaluate", collection, "photos", "--json", "--report", "report.html")
    job = json.loads(run.out)
    assert (run.status, "Skipped a/broken.png" in run.err) == (1, True)
    assert (job["result"]["accepted"]["rate"], job["result"]["false_accepts"]["total"]) == (0.5, 1)
    assert "a/2.png" in Path("report.html").read_text()
    assert "a/2.png" in ume("jobs", "show", job["id"]).out
    assert ume("jobs", "enrol", job["id"], job["result"]["failures"][0]["id"]).status == 0

    manifest = {"queries": [{"file": "a/2.png", "labels": ["b", "a"]}]}
    Path("photos/manifest.json").write_text(json.dumps(manifest))
    assert "1 of 1 (100.0%" in ume("evaluate", collection, "photos").out
    Path("photos/manifest.json").write_text(json.dumps({"queries": [{"file": "none.png", "labels": []}]}))
    assert "lists 'none.png'" in ume("evaluate", collection, "photos").err
