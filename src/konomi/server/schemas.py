"""Requests with their limits, and answers. The answers' classes only document: nothing is checked on the way out."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StrictInt, model_validator

MAX_BODY = 4_000_000  # bytes
MAX_ID = 1000  # characters, of an id or a name
MAX_K = 1000
MAX_HISTORY = 10_000
MAX_FILTER = 100_000
MAX_USERS = 1000
MAX_PAIRS = 10_000
MAX_LISTED = 100_000  # users times k
MAX_EXPLAINED = 1000  # users times k
MAX_EXPLAINED_K = 100

Text = Annotated[str, Field(max_length=MAX_ID)]
Id = Annotated[Text | StrictInt, Field(union_mode="left_to_right")]
K = Annotated[int, Field(ge=1, le=MAX_K, description="How many items to list.")]
Items = Annotated[list[Id], Field(max_length=MAX_FILTER, fail_fast=True)]
Value = Text | StrictInt | bool | float
Values = Annotated[list[Value], Field(max_length=1000, fail_fast=True)]
Rating = Annotated[float | None, Field(strict=True, description="A rating or a count. Without one, it was liked.")]
Source = Literal["model", "fallback"]


class Request(BaseModel):
    # A misspelled filter must not pass for no filter.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _few_keys(cls, given: Any) -> Any:
        """Each unknown key would be an error of its own, and a body full of them takes seconds to report."""
        if isinstance(given, dict) and len(given) > 50:
            raise ValueError(f"the keys are {', '.join(cls.model_fields)}, and {len(given):,} were given")
        return given


class Listing(Request):
    k: K = 10
    explain: bool = Field(False, description=f"Add the reasons. k may then be {MAX_EXPLAINED_K} at most.")

    @model_validator(mode="after")
    def _explainable(self) -> Self:
        if self.explain and self.k > MAX_EXPLAINED_K:
            raise ValueError(f"with explain, k may be {MAX_EXPLAINED_K} at most")
        return self


class UserQuery(Listing):
    user: Text


class Filtered(Listing):
    only: Items | None = Field(None, description="List only these items.")
    exclude: Items | None = Field(None, description="Never list these items.")
    where: Annotated[dict[Text, Value | Values], Field(max_length=50, fail_fast=True)] | None = Field(
        None, description="Item attributes, each with the value or values to allow."
    )


class Event(Request):
    item_id: Id
    rating: Rating = None


class OneList(Filtered):
    user: Id | None = None
    history: (
        Annotated[list[Id | Event], Field(max_length=MAX_HISTORY, fail_fast=True)]
        | Annotated[dict[Text, Rating], Field(max_length=MAX_HISTORY, fail_fast=True)]
        | None
    ) = Field(None, description="Someone new, or what `user` has done since training; oldest first.")

    @model_validator(mode="after")
    def _for_someone(self) -> Self:
        if self.user is None and self.history is None:
            raise ValueError("give a user, a history or both; an empty history gets the popular items")
        return self


class ManyLists(Filtered):
    users: list[Id] = Field(max_length=MAX_USERS, fail_fast=True)

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if len(self.users) * self.k > (most := MAX_EXPLAINED if self.explain else MAX_LISTED):
            raise ValueError(f"users times k may be {most:,} at most{' with explain' * self.explain}")
        return self


class SimilarQuery(Request):
    item: Text
    k: K = 10
    by: Literal["model", "attributes"] = "model"


class SearchQuery(Request):
    q: str = Field("", max_length=200, description="An id, or words of a name.")
    k: K = 10


class Pair(Request):
    user_id: Id
    item_id: Id
    timestamp: datetime | None = Field(None, description="ISO 8601 or Unix time; UTC unless it says otherwise.")


class Pairs(Request):
    pairs: list[Pair] = Field(max_length=MAX_PAIRS, fail_fast=True)


class Item(BaseModel):
    item_id: str | int
    name: str | None = None


class Ranked(Item):
    rank: int
    score: float


class Recommended(Ranked):
    source: Source
    because: list[str | int] = Field([], description="The history items that count most.")
    basis: Literal["exact", "similarity"] | None = None
    reason: str | None = None


class ListAnswer(BaseModel):
    items: list[Recommended]
    source: Source = Field(description="fallback if no item came from the model.")
    skipped: list[str | int] = Field([], description="Items of the history or the filters that the model lacks.")


class UserList(ListAnswer):
    user_id: str | int


class BatchAnswer(BaseModel):
    lists: list[UserList]
    skipped: list[str | int] = Field([], description="Items of the filters that the model lacks.")


class SimilarAnswer(BaseModel):
    items: list[Ranked]


class SearchAnswer(BaseModel):
    items: list[Item]


class RatingsAnswer(BaseModel):
    ratings: list[float] = Field(description="One for each pair, in order.")


class Health(BaseModel):
    status: Literal["ok"]
    model: str


class Problem(BaseModel):
    detail: str
