"""Path and query parameters that several routes share."""

from typing import Annotated

from fastapi import Depends, Path, Query

from api.dependencies import Context
from service.uploads.labels import normalise_label
from ume_client.schemas.common import COLLECTION_NAME, MAX_PAGE, NAME_RULE

Name = Annotated[str, Path(pattern=COLLECTION_NAME, description=f"The collection: {NAME_RULE}.")]
Cursor = Annotated[
    str | None, Query(pattern=r"^([0-9a-f]{2})*$", description="The `next` of the previous page.")
]
PageSize = Annotated[int, Query(ge=1, le=MAX_PAGE, description="The maximum number of items on the page.")]


def _parse_label_filter(
    context: Context, label: Annotated[str | None, Query(description="Filter by this label.")] = None
) -> str | None:
    return None if label is None else normalise_label(label, context.settings.max_label_length)


LabelFilter = Annotated[str | None, Depends(_parse_label_filter)]
