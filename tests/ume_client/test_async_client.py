import asyncio
import inspect

import pytest

from service.samples.objects import generate_tile
from ume_client import AsyncClient, AsyncRemoteCollection, Client, NotFound, RemoteCollection
from ume_client.blocking import Jobs
from ume_client.jobs import AsyncJobs


def get_parameters_by_method(client_class):
    return {
        name: [(each.name, each.kind, each.default) for each in inspect.signature(method).parameters.values()]
        for name, method in vars(client_class).items()
        if not name.startswith("_")
    }


@pytest.mark.parametrize(
    ("blocking_class", "async_class"),
    [(Client, AsyncClient), (RemoteCollection, AsyncRemoteCollection), (Jobs, AsyncJobs)],
)
def test_both_clients_have_the_same_methods(blocking_class, async_class):
    assert get_parameters_by_method(blocking_class) == get_parameters_by_method(async_class)


def test_the_async_client_runs_concurrent_requests_transfers_and_jobs(served, collection, tmp_path):
    async def run_requests():
        async with AsyncClient(served) as client:
            tiles = await client.create_collection(collection, method="plain")
            await asyncio.gather(*(tiles.enrol(generate_tile(seed), label=str(seed)) for seed in range(3)))
            assert [summary.label async for summary in tiles.classes()] == ["0", "1", "2"]
            items = await tiles.classify_many([generate_tile(2), generate_tile(0)])
            assert [item.result.label for item in items] == ["2", "0"]

            copy = client.collection(f"{collection}-copy")
            with pytest.raises(NotFound):
                await copy.export_to(tmp_path / "tiles.zip")
            await tiles.export_to(tmp_path / "tiles.zip")
            assert (await copy.import_from(tmp_path / "tiles.zip")).examples == 3

            job = await client.jobs.start("refit", collection, settings={"levels": 20})
            assert (await client.jobs.wait(job.id)).status == "succeeded"

    asyncio.run(run_requests())


def test_the_blocking_client_works_inside_a_running_event_loop(served, collection):
    async def run_notebook_cell():
        with Client(served) as client:
            client.create_collection(collection)
            assert next(client.collections())  # an iterator that is not exhausted
            return [each.name for each in client.collections()]

    assert collection in asyncio.run(run_notebook_cell())
