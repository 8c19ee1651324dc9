"""The synchronous client: the asynchronous one's methods, run over `BlockingBackend`.

To add a method, write it in the asynchronous class and add one line here.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import wraps
from typing import Any, Concatenate, Self, cast

from ume_client.client import DEFAULT_RETRIES, DEFAULT_TIMEOUT_SECONDS, AsyncClient
from ume_client.collection import AsyncRemoteCollection
from ume_client.io_backends import BlockingBackend
from ume_client.jobs import AsyncJobs


def _run_to_completion[Result](awaitable: Awaitable[Result]) -> Result:
    try:
        next(awaitable.__await__())
    except StopIteration as stop:
        return cast(Result, stop.value)
    raise RuntimeError("A client coroutine suspended. It may await only methods of its `IoBackend`.")


def _wrap_coroutine[**Parameters, Result](
    method: Callable[Concatenate[Any, Parameters], Awaitable[Result]],
) -> Callable[Concatenate[Any, Parameters], Result]:
    @wraps(method)
    def call(self: Any, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        return _run_to_completion(method(self._delegate, *args, **kwargs))

    return call


def _wrap_iterator[**Parameters, Item](
    method: Callable[Concatenate[Any, Parameters], AsyncIterator[Item]],
) -> Callable[Concatenate[Any, Parameters], Iterator[Item]]:
    @wraps(method)
    def iterate(self: Any, /, *args: Parameters.args, **kwargs: Parameters.kwargs) -> Iterator[Item]:
        items = method(self._delegate, *args, **kwargs)
        while (item := _run_to_completion(anext(items, None))) is not None:
            yield item

    return iterate


class RemoteCollection:
    """Get one from `Client.collection` or `Client.create_collection`."""

    def __init__(self, delegate: AsyncRemoteCollection) -> None:
        self._delegate = delegate
        self.name = delegate.name

    info = _wrap_coroutine(AsyncRemoteCollection.info)
    configure = _wrap_coroutine(AsyncRemoteCollection.configure)
    delete = _wrap_coroutine(AsyncRemoteCollection.delete)
    export_to = _wrap_coroutine(AsyncRemoteCollection.export_to)
    import_from = _wrap_coroutine(AsyncRemoteCollection.import_from)

    classify = _wrap_coroutine(AsyncRemoteCollection.classify)
    classify_many = _wrap_coroutine(AsyncRemoteCollection.classify_many)
    detect = _wrap_coroutine(AsyncRemoteCollection.detect)
    detect_many = _wrap_coroutine(AsyncRemoteCollection.detect_many)
    annotate = _wrap_coroutine(AsyncRemoteCollection.annotate)

    enrol = _wrap_coroutine(AsyncRemoteCollection.enrol)
    examples = _wrap_iterator(AsyncRemoteCollection.examples)
    example = _wrap_coroutine(AsyncRemoteCollection.example)
    example_image = _wrap_coroutine(AsyncRemoteCollection.example_image)
    redraw_example = _wrap_coroutine(AsyncRemoteCollection.redraw_example)
    delete_example = _wrap_coroutine(AsyncRemoteCollection.delete_example)

    classes = _wrap_iterator(AsyncRemoteCollection.classes)
    class_detail = _wrap_coroutine(AsyncRemoteCollection.class_detail)
    rename_class = _wrap_coroutine(AsyncRemoteCollection.rename_class)
    set_metadata = _wrap_coroutine(AsyncRemoteCollection.set_metadata)
    delete_class = _wrap_coroutine(AsyncRemoteCollection.delete_class)


class Jobs:
    """`Client.jobs`."""

    def __init__(self, delegate: AsyncJobs) -> None:
        self._delegate = delegate

    start = _wrap_coroutine(AsyncJobs.start)
    submit = _wrap_coroutine(AsyncJobs.submit)
    evaluate = _wrap_coroutine(AsyncJobs.evaluate)
    query_image = _wrap_coroutine(AsyncJobs.query_image)
    enrol_query = _wrap_coroutine(AsyncJobs.enrol_query)
    get = _wrap_coroutine(AsyncJobs.get)
    list = _wrap_iterator(AsyncJobs.list)
    wait = _wrap_coroutine(AsyncJobs.wait)
    report = _wrap_coroutine(AsyncJobs.report)
    cancel = _wrap_coroutine(AsyncJobs.cancel)
    delete = _wrap_coroutine(AsyncJobs.delete)


class _BlockingDelegate(AsyncClient):
    _backend_class = BlockingBackend


class Client:
    """A connection to the service, which threads may share.

    `url` and `api_key` default to UME_URL and UME_API_KEY. `timeout` is in seconds, for each attempt.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        retries: int = DEFAULT_RETRIES,
    ) -> None:
        self._delegate = _BlockingDelegate(url, api_key=api_key, timeout=timeout, retries=retries)
        self.url = self._delegate.url
        self.jobs = Jobs(self._delegate.jobs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    close = _wrap_coroutine(AsyncClient.close)
    info = _wrap_coroutine(AsyncClient.info)
    collections = _wrap_iterator(AsyncClient.collections)
    verify = _wrap_coroutine(AsyncClient.verify)
    subspace = _wrap_coroutine(AsyncClient.subspace)

    def collection(self, name: str) -> RemoteCollection:
        """A collection by its name. Nothing is sent yet."""
        return RemoteCollection(self._delegate.collection(name))

    def create_collection(self, name: str, **settings: object) -> RemoteCollection:
        """Make sure that the collection exists, with these settings."""
        return RemoteCollection(_run_to_completion(self._delegate.create_collection(name, **settings)))
