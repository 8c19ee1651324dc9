"""The state of the service, and what a caller may do."""

from typing import Literal

from pydantic import BaseModel, Field


class Health(BaseModel):
    status: Literal["ok"]


class Readiness(BaseModel):
    status: Literal["ready"]
    warnings: list[str] = Field(description="Settings of Redis under which data could be lost.")


class ServiceInfo(BaseModel):
    version: str
    key_required: bool
    access: Literal["write", "classify", "none"] = Field(description="What the key sent, if any, allows.")
    limits: dict[str, int | float] = Field(
        description="The limits on uploads and jobs, by the name of their setting."
    )
