"""Requests with their limits, and answers. The answers' classes only document: nothing is checked on the way out."""

from datetime import datetime
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    FiniteFloat,
    StrictBool,
    StrictInt,
    StringConstraints,
    model_validator,
)

from konomi.recommender.conditions import COMPARISONS
from konomi.recommender.rules import Repeats
from konomi.recommender.similar import By

MAX_BODY = 4_000_000  # bytes
MAX_ID = 1000  # characters, of an id or a name
MAX_K = 1000
MAX_HISTORY = 10_000
MAX_FILTER = 100_000
MAX_USERS = 1000
MAX_PAIRS = 10_000
MAX_LISTED = 100_000  # users times k
MAX_EXPLAINED = 1000  # users times k
MAX_DIVERSE = 10_000  # users times k
MAX_EXPLAINED_K = 100  # also with diversity
MAX_CART = 1000
MAX_WRITTEN = 10_000  # events or items
MAX_STORED_ID = 500  # characters, which PostgreSQL can index even at four bytes each
MAX_DESCRIPTION = 20_000  # characters, of an item's attribute
SMALL = 100  # items or events: a request that names no more costs about as much as a plain list

Text = Annotated[str, Field(max_length=MAX_ID)]
Id = Annotated[Text | StrictInt, Field(union_mode="left_to_right")]
K = Annotated[int, Field(ge=1, le=MAX_K, description="How many items to list.")]
Items = Annotated[list[Id], Field(max_length=MAX_FILTER, fail_fast=True)]
Value = Text | StrictInt | bool | float
Values = Annotated[list[Value], Field(max_length=1000, fail_fast=True)]
Comparisons = Annotated[dict[Text, Value | Values], Field(max_length=len(COMPARISONS), fail_fast=True)]
Cap = Annotated[StrictInt, Field(ge=1, le=MAX_K)]
Diversity = Annotated[float | None, Field(ge=0, le=1, description="How much score to give up for unlike items.")]
Rating = Annotated[float | None, Field(strict=True, description="A rating or a count. Without one, it was liked.")]
Moment = Annotated[datetime | None, Field(description="ISO 8601 or Unix time; UTC unless it says otherwise.")]
# Not blank, and without NUL, which PostgreSQL cannot hold. Files lose the spaces around an id, so these do too.
StoredText = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_STORED_ID, pattern=r"^[^\x00]*$")
]
StoredId = Annotated[StoredText | Annotated[StrictInt, Field(gt=-(2**64), lt=2**64)], Field(union_mode="left_to_right")]
AttributeName = Annotated[str, Field(max_length=200, pattern=r"^\w[^\x00-\x1f]*$")]  # Polars reads * and ^ as patterns
Attribute = (
    Annotated[str, Field(max_length=MAX_DESCRIPTION)]
    | StrictBool
    | Annotated[StrictInt, Field(gt=-(2**63), lt=2**63)]
    | FiniteFloat
    | Values
    | None
)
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

    @property
    def user_ids(self) -> list[Any]:
        """Whose histories the answer depends on."""
        return []


class Listing(Request):
    k: K = 10
    explain: bool = Field(False, description=f"Add the reasons. k may then be {MAX_EXPLAINED_K} at most.")
    repeats: Repeats | StrictBool | None = Field(
        None, description="Of what the user already has. only lists reorders; by default, as the model was trained."
    )
    cart: Annotated[list[Id], Field(max_length=MAX_CART, fail_fast=True)] | None = Field(
        None, description="Items that the list is to go with. It never holds them."
    )
    diversity: Diversity = None

    @model_validator(mode="after")
    def _affordable(self) -> Self:
        if self.k > MAX_EXPLAINED_K and (self.explain or self.diversity):
            raise ValueError(f"with explain or diversity, k may be {MAX_EXPLAINED_K} at most")
        return self


class ListQuery(Listing):
    user: Text | None = Field(None, description="Without one, the list is for a stranger.")


class Filters(Request):
    only: Items | None = Field(None, description="List only these items.")
    where: Annotated[dict[Text, Value | Values | Comparisons], Field(max_length=50, fail_fast=True)] | None = Field(
        None, description='Item attributes, each with the value or values to allow, or comparisons such as {"lt": 3}.'
    )
    max_per: Annotated[dict[Text, Cap], Field(max_length=10, fail_fast=True)] | None = Field(
        None, description="Item attributes, each with the most items that may share a value."
    )


class Exclusion(Request):
    item_id: Id
    user_id: Id | None = None


class Filtered(Filters, Listing):
    exclude: Annotated[list[Id | Exclusion], Field(max_length=MAX_FILTER, fail_fast=True)] | None = Field(
        None, description="Never list these items. One with a user_id is kept from that user alone."
    )


class Event(Request):
    item_id: Id
    rating: Rating = None
    event: Text | None = Field(None, description="Its type, such as view or purchase.")
    timestamp: Moment = None


class OneList(Filtered):
    user: Id | None = None
    history: (
        Annotated[list[Id | Event], Field(max_length=MAX_HISTORY, fail_fast=True)]
        | Annotated[dict[Text, Rating], Field(max_length=MAX_HISTORY, fail_fast=True)]
        | None
    ) = Field(None, description="Someone new, or what `user` has done since training; oldest first.")

    @property
    def user_ids(self) -> list[Any]:
        return [] if self.user is None else [self.user]

    @property
    def is_small(self) -> bool:
        if self.explain or self.cart or self.diversity or self.repeats == "only":
            return False
        named = sum(len(each or ()) for each in (self.history, self.only, self.exclude))
        return max(self.k, named) <= SMALL and len(self.where or ()) + len(self.max_per or ()) <= 3


class UserEvent(Event):
    user_id: Id


class ManyLists(Filtered):
    users: Annotated[list[Id], Field(max_length=MAX_USERS, fail_fast=True)] | None = Field(
        None, description="By default, those of the history."
    )
    history: Annotated[list[UserEvent], Field(max_length=MAX_HISTORY, fail_fast=True)] | None = Field(
        None, description="What the users have done since training; oldest first."
    )

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        if self.users is None and self.history is None:
            raise ValueError("give users, a history or both")
        if len(self.user_ids) > MAX_USERS:
            raise ValueError(f"the history may name {MAX_USERS:,} users at most")
        if self.explain and len(self.user_ids) * self.k > MAX_EXPLAINED:
            raise ValueError(f"users times k may be {MAX_EXPLAINED:,} at most with explain")
        if self.diversity and len(self.user_ids) * self.k > MAX_DIVERSE:
            raise ValueError(f"users times k may be {MAX_DIVERSE:,} at most with diversity")
        if len(self.user_ids) * self.k > MAX_LISTED:
            raise ValueError(f"users times k may be {MAX_LISTED:,} at most")
        return self

    @property
    def user_ids(self) -> list[Any]:
        if self.users is not None:
            return self.users
        return list({str(event.user_id): event.user_id for event in self.history or ()}.values())


class SimilarQuery(Request):
    item: Id
    k: K = 10
    by: By = "model"
    only: Items | None = Field(None, description="List only these items.")
    exclude: Items | None = Field(None, description="Never list these items.")
    diversity: Diversity = None

    @model_validator(mode="after")
    def _affordable(self) -> Self:
        if self.k > MAX_EXPLAINED_K and self.diversity:
            raise ValueError(f"with diversity, k may be {MAX_EXPLAINED_K} at most")
        return self


class Similar(Filters, SimilarQuery):
    pass


class SearchQuery(Request):
    q: str = Field("", max_length=200, description="An id, or words of a name.")
    k: K = 10


class Pair(Request):
    user_id: Id
    item_id: Id
    timestamp: Moment = None


class Pairs(Request):
    pairs: list[Pair] = Field(max_length=MAX_PAIRS, fail_fast=True)

    @property
    def user_ids(self) -> list[Any]:
        return [pair.user_id for pair in self.pairs]


class HistoryQuery(Request):
    user: Text
    k: K = 10

    @property
    def user_ids(self) -> list[Any]:
        return [self.user]


class NewEvent(Request):
    user_id: StoredId
    item_id: StoredId
    rating: Rating = None
    event: StoredText | None = Field(None, description="Its type, such as view or purchase.")
    timestamp: Moment = None
    event_id: StoredId | None = Field(None, description="An event that is sent again with the same id counts once.")


class NewEvents(Request):
    events: list[NewEvent] = Field(max_length=MAX_WRITTEN, fail_fast=True)


class NewItem(Request):
    """Any other key is `name` or an attribute."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[AttributeName, Attribute] = Field(init=False)

    item_id: StoredId
    available: StrictBool | None = Field(None, description="false keeps it out of every list, until it is true again.")

    @property
    def attributes(self) -> dict[str, Any]:
        return {name: value for name, value in self.__pydantic_extra__.items() if value is not None}


class NewItems(Request):
    items: list[NewItem] = Field(max_length=MAX_WRITTEN, fail_fast=True)


class UserToDelete(Request):
    user: StoredText


class Item(BaseModel):
    item_id: str | int
    name: str | None = None


class Ranked(Item):
    rank: int
    score: float


class Recommended(Ranked):
    source: Source
    because: list[str | int] = Field([], description="The history items that count most.")
    basis: Literal["exact", "similarity", "together"] | None = None
    reason: str | None = None
    due: datetime | None = Field(None, description="With repeats=only: when it is likely to be wanted again.")


class ModelAnswer(BaseModel):
    stale: bool = Field(False, description="The store is down, so this lacks the events since training.")


class RuledAnswer(ModelAnswer):
    skipped: list[str | int] = Field([], description="Items of the history, cart or filters that the model lacks.")
    remarks: list[str] = Field([], description="On rules that are probably not what was meant.")


class Recommendations(BaseModel):
    items: list[Recommended]
    source: Source = Field(description="fallback if no item came from the model.")


class ListAnswer(RuledAnswer, Recommendations):
    pass


class UserList(Recommendations):
    user_id: str | int


class BatchAnswer(RuledAnswer):
    lists: list[UserList]


class SimilarAnswer(RuledAnswer):
    items: list[Ranked]


class SearchAnswer(ModelAnswer):
    items: list[Item]


class RatingsAnswer(ModelAnswer):
    ratings: list[float] = Field(description="One for each pair, in order.")


class PastEvent(Item):
    rating: float | None = None
    event: str | None = None
    timestamp: datetime | None = None


class HistoryAnswer(ModelAnswer):
    items: list[PastEvent]
    total: int = Field(description="How many events the user has.")


class EventsAnswer(BaseModel):
    stored: int
    duplicates: int = Field(description="Events whose event_id was stored already.")


class ItemsAnswer(BaseModel):
    stored: int


class DeletionAnswer(BaseModel):
    deleted_events: int = Field(description="Of the store. What the model file holds of the user is no longer used.")


class Health(BaseModel):
    status: Literal["ok", "degraded"]
    model: str
    store: Literal["up", "down"] | None = None


class Problem(BaseModel):
    detail: str
