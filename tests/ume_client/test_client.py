import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import ume_client
from service.samples.augmentation import encode_image, render_view
from service.samples.objects import generate_card, generate_tile
from ume_client import Client, Conflict, JobFailed, JobTimeout, NotFound, Rejected, UnusableInput, Upload


@pytest.fixture(scope="module")
def client(served):
    with Client(served) as client:
        yield client


@pytest.fixture(scope="module")
def cards(client):
    cards = client.create_collection("client-cards")
    for seed in range(3):
        cards.enrol(generate_card(seed), label=f"card/{seed} é")
    return cards


def test_every_kind_of_image_gives_the_same_result(cards, rng, tmp_path):
    query = render_view(generate_card(1), rng)
    path = tmp_path / "query.png"
    path.write_bytes(encode_image(query.pixels))
    pil_image = Image.fromarray(query.pixels)
    sideways = pil_image.transpose(Image.Transpose.ROTATE_90)
    sideways.getexif()[0x0112] = 6
    kinds = [
        path,
        str(path),
        path.read_bytes(),
        io.BytesIO(path.read_bytes()),
        query.pixels,
        query.pixels / 255,
    ]
    for image in [*kinds, pil_image, pil_image.convert("CMYK"), pil_image.convert("F"), sideways]:
        result = cards.classify(image)
        assert result.label == "card/1 é"
        np.testing.assert_allclose(result.matches[0].outline, query.outline, atol=6)


def test_a_region_picks_one_of_two_objects(cards, rng):
    left, right = render_view(generate_card(0), rng), render_view(generate_card(2), rng)
    both = np.hstack([left.pixels, right.pixels])
    mask = np.hstack([left.pixels * 0, right.pixels]).max(axis=2) > 0
    assert cards.classify(both, box=(0, 0, 400, 400)).label == "card/0 é"
    assert cards.classify(both, polygon=left.outline).label == "card/0 é"
    assert cards.classify(both, mask=mask).label == "card/2 é"
    assert {match.label for match in cards.detect(both).objects} == {"card/0 é", "card/2 é"}


def test_many_images_keep_their_order_and_their_errors(cards, rng, monkeypatch):
    monkeypatch.setattr("ume_client.batches.MAX_IMAGES", 2)
    items = cards.classify_many(
        [
            render_view(generate_card(2), rng).pixels,
            b"not an image",
            render_view(generate_card(0), rng).pixels,
        ]
    )
    assert [item.result and item.result.label for item in items] == ["card/2 é", None, "card/0 é"]
    assert items[1].error.status == 415


def test_two_images_are_compared_without_a_collection(client, rng):
    assert client.verify(generate_card(1), render_view(generate_card(1), rng).pixels).same
    assert not client.verify(generate_card(1), render_view(generate_card(2), rng).pixels).same
    assert np.shape(client.subspace(generate_card(1), method="plain", levels=12).projection) == (12, 12)


def test_lists_page_by_themselves_and_classes_are_managed(client, collection, monkeypatch):
    monkeypatch.setattr("ume_client.transport.PAGE_SIZE", 2)
    tiles = client.create_collection(collection, method="plain")
    tiles.enrol(*(Upload(f"t{seed}__0.png", encode_image(generate_tile(seed))) for seed in range(5)))
    first, second, *_ = classes = list(tiles.classes())
    assert [each.label for each in classes] == ["t0", "t1", "t2", "t3", "t4"]
    assert collection in [each.name for each in client.collections()]

    with pytest.raises(Conflict):
        tiles.rename_class(first.id, "t1")
    assert tiles.rename_class(first.id, "t1", merge=True).count == 2
    assert tiles.class_detail(second.id).rank == 3
    example, _ = tiles.examples(second.id)
    assert tiles.example(example.id).label == "t1"
    assert Image.open(io.BytesIO(tiles.example_image(example.id, size=64))).size == (64, 64)
    tiles.delete_example(example.id)
    tiles.delete_class(classes[4].id)
    assert len(list(tiles.examples())) == 3


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda cards: cards.classify(b"%PDF-1.7"), Rejected, "PDF"),
        (lambda cards: cards.classify("no/such/file.png"), UnusableInput, "no/such/file.png"),
        (lambda cards: cards.classify(None), UnusableInput, "NoneType"),
        (lambda cards: cards.enrol(generate_card(5)), UnusableInput, "give a label"),
        (lambda cards: cards.configure(colour="blue"), Rejected, "colour"),
        (lambda cards: cards.example("0123456789abcdef"), NotFound, "example"),
    ],
)
def test_failures_share_one_root(cards, call, error, message):
    with pytest.raises(ume_client.UmeError, match=message) as raised:
        call(cards)
    assert type(raised.value) is error


def test_a_failed_export_keeps_the_earlier_file(client, tmp_path):
    (tmp_path / "backup.zip").write_text("earlier")
    with pytest.raises(NotFound):
        client.collection("absent").export_to(tmp_path / "backup.zip")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_waiting_ends_with_the_job_or_the_timeout(client, cards):
    job = client.jobs.start("robustness", cards.name, preset="paper")
    with pytest.raises(JobTimeout):
        client.jobs.wait(job.id, timeout=0)
    client.jobs.cancel(job.id)
    with pytest.raises(JobFailed, match="was cancelled"):
        client.jobs.wait(job.id)


def test_it_is_light_and_works_beside_a_project_with_the_same_package_names(served, cards, tmp_path):
    for name in ("api", "service", "cli", "workers"):
        (tmp_path / f"{name}.py").write_text("raise RuntimeError('the client must not import this')")
    script = f"""
import sys
from ume_client import Client
with Client({served!r}) as client:
    print(client.collection({cards.name!r}).info().classes)
assert not {{"cv2", "numpy", "fastapi"}} & set(sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "3\n"
