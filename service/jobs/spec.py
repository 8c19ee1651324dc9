"""A job's specification, fixed at submission: its parameters, examples and steps."""

from collections.abc import Iterator
from typing import NamedTuple

from pydantic import BaseModel

from service.store.query_store import QueryRecord
from service.store.task_store import TaskStates
from ume_client.schemas.jobs import JobRequest, RefitRequest, select_method_settings
from ume_client.schemas.settings import CollectionSettings


class Step(NamedTuple):
    """Tasks of one kind, which may run at the same time."""

    name: str
    stage: str  # in words, for the user
    tasks: int
    seconds: float  # a rough cost of each task, for the progress and for the limit on a job's size
    after: tuple[str, ...] = ()  # the steps that must be complete first


class Task(NamedTuple):
    step: Step
    number: int

    @property
    def name(self) -> str:
        return f"{self.step.name}:{self.number}"


class ExampleReference(NamedTuple):
    id: str
    class_id: str
    label: str
    filename: str


class JobSpec(BaseModel):
    request: JobRequest
    uid: str  # of the collection
    settings: CollectionSettings  # of the collection, at submission
    examples: list[ExampleReference]
    steps: list[Step]
    queries: list[QueryRecord] = []  # of an evaluation, or of a comparison that uses one's
    enrolled_query_count: int = 0  # queries that are also examples; a comparison leaves them out

    @property
    def seconds(self) -> float:
        return sum(step.tasks * step.seconds for step in self.steps)

    def get_progress_fraction(self, task: Task) -> float:
        return task.step.seconds / self.seconds

    def build_refit_request(self, **changes: object) -> RefitRequest:
        """Return a request that names only `changes`, so that it leaves the other settings as they are."""
        return RefitRequest(
            collection=self.request.collection, settings=CollectionSettings.model_validate(changes)
        )

    def build_current_method_request(self) -> RefitRequest:
        return self.build_refit_request(**select_method_settings(self.settings))

    def find_ready_tasks(self, states: TaskStates) -> Iterator[Task]:
        """The tasks that a worker could start now, in the plan's order."""
        unfinished: set[str] = set()
        for step in self.steps:
            tasks = (Task(step, number) for number in range(step.tasks))
            pending = [task for task in tasks if task.name not in states.done]
            if unfinished.isdisjoint(step.after):
                yield from (task for task in pending if task.name not in states.leased)
            if pending:
                unfinished.add(step.name)
