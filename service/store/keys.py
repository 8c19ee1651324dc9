"""The names of the keys in Redis."""

import hashlib
import re
import secrets

COLLECTIONS_KEY = "ume:collections"  # sorted set of names
PENDING_UPDATES_KEY = "ume:erasures"  # list of the collections and jobs whose indexes may be stale
AOF_REWRITE_DUE_KEY = "ume:scrub:due"  # exists while the AOF may hold deleted data
AOF_REWRITE_COOLDOWN_KEY = "ume:scrub:pause"  # expires when the AOF may be rewritten again
AOF_REWRITE_STARTED_KEY = "ume:scrub:started"  # exists until the last rewrite is known to have completed
STAGED_SOURCES_PATTERN = "ume:{*}:draft:*:sources"
ALL_JOBS_KEY = "ume:jobs"  # sorted set of ids, which sort by age
ACTIVE_JOBS_KEY = "ume:jobs:active"  # set of the ids of those that are queued or running
UNTAGGED_JOB_ID_LENGTH = 24  # format 1 stored jobs with ids of this length, under keys with no hash tag


class CollectionKeys:
    """One collection's keys. Staging keys expire unless they are renamed to the live ones."""

    def __init__(self, name: str, *, staging: bool = False) -> None:
        self.name, self.is_staging = name, staging
        prefix = f"ume:{{{name}}}:" + (f"draft:{secrets.token_hex(8)}:" if staging else "")
        self.meta = prefix + "meta"  # hash: the fields of a CollectionRecord, and the model
        self.write_lock = prefix + "hold"  # blocks writers during a refit's switch
        self.examples = prefix + "examples"  # example id -> ExampleRecord
        self.sources = prefix + "sources"  # example id -> working copy and moments
        self.features = prefix + "features"  # example id -> the method's features
        self.bases = prefix + "bases"  # example id -> subspace basis
        self.digests = prefix + "digests"  # "class id:digest" -> example id
        self.members = prefix + "members"  # sorted set of "class id:example id"
        self.classes = prefix + "classes"  # class id -> ClassRecord
        self.means = prefix + "means"  # class id -> basis of the mean projection
        self.labels = prefix + "labels"  # label -> class id
        self.label_order = prefix + "label-order"  # sorted set of labels
        self.changes = prefix + "changes"  # sorted set of "e<example id>" and "c<class id>" by version
        self.tombstones = prefix + "graves"  # list of the members of `changes` that are deletions

    @property
    def derived(self) -> list[str]:
        """The keys whose values depend on the method."""
        return [self.features, self.bases, self.means]

    @property
    def all(self) -> list[str]:
        examples = [self.examples, self.sources, self.digests, self.members]
        classes = [self.classes, self.labels, self.label_order]
        return [self.meta, self.changes, self.tombstones, *examples, *classes, *self.derived]


class JobKeys:
    """One job's keys. Only `record` and a succeeded evaluation's queries remain after the job ends."""

    def __init__(self, job_id: str) -> None:
        tag = job_id if len(job_id) == UNTAGGED_JOB_ID_LENGTH else f"{{{job_id}}}"
        self.record = f"ume:job:{tag}"  # hash: the fields of a Job, and its report's parts
        self.queries = self.record + ":queries"  # hash: query id -> QueryRecord
        self.query_images = self.record + ":query-images"  # hash: query id -> image file
        self.working_data = self.record + ":work"  # hash: the spec, task outputs and retained sources
        self.tasks = self.record + ":tasks"  # hash: each task's lease, attempt count and progress
        self.cancellation_block = self.record + ":seal"  # blocks cancellation while it exists


def format_guard_key(key: str) -> str:
    """Return a key in the hash slot of `key` that never exists outside a script."""
    tag = re.search(r"\{(.+?)\}", key)
    return f"ume:{{{tag[1] if tag else key}}}:guard"


def format_member(class_id: str, example_id: str) -> str:
    return f"{class_id}:{example_id}"


def parse_example_id(member: bytes) -> str:
    return member.decode().partition(":")[2]


def get_member_range(class_id: str) -> tuple[str, str]:
    """Return the ZRANGEBYLEX bounds of `class_id` in `members`."""
    return f"[{class_id}:", f"({class_id};"


def format_collection_jobs_key(collection: str) -> str:
    return f"ume:jobs:of:{collection}"  # like ALL_JOBS_KEY


def format_retry_key(retry_key: str) -> str:
    return f"ume:jobs:retry:{hashlib.sha256(retry_key.encode()).hexdigest()}"  # the id of the job it created
