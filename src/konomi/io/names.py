"""The usual names of columns."""

import re
import unicodedata
from collections.abc import Iterable


def key(name: object) -> str:
    """A name without case, spaces, punctuation or a unit in brackets: `User ID` and `user_id` are both `userid`."""
    text = unicodedata.normalize("NFKC", str(name)).casefold()
    return re.sub(r"[\W_]", "", re.sub(r"(?<=\w) *(\(.*\)|\[.*\]|:(token|float)(_seq)?)\s*$", "", text[:200]))


def _words(stems: str, endings: str = "") -> frozenset[str]:
    return frozenset(stem + ending for stem in stems.split() for ending in endings.split() or [""])


_USERS = """user customer cust client visitor member buyer shopper reviewer rater reader listener player viewer account
    person subscriber profile household student kunde kunden nutzer usuario utilisateur cliente
    ユーザー ユーザ 顧客 会員 利用者 お客様 用户"""
_ITEMS = """item product prod movie film book game song track artist album article video anime business
    restaurant recipe joke content course show app news place hotel listing variant artikel produkt producto produit
    アイテム 商品 作品 映画 製品 品目 物品"""
_IDS = "id ids no nr num number nummer code key idx index uuid hash 番号 コード"
_ACTS = """order invoice purchase purchased event transaction trans review reviewed rating rated create created sale
    sales visit view viewed watch watched play played click clicked interaction log ordered added bestell kauf rechnungs
    注文 購入 評価 受注 売上 閲覧 取引"""
_RATINGS = _words("rating ratings rate stars star overall grade bewertung 評価 評価値 評点 点数 レーティング 評分 评分")
_RATINGS |= _words(f"{_ITEMS} user my your star review", "rating stars") | _words("review user my your", "score")
_RATINGS |= _words("ratingvalue reviewoverall overallrating")
_QUANTITIES = _words("quantity qty units menge 数量 個数 購入数 注文数") | _words("quantity qty units", "ordered sold")
_QUANTITIES |= _words("order ordered item product lineitem", "quantity qty")
_COUNTS = _words("count counts cnt hours minutes playtime playtimeforever hoursplayed watchtime 回数 再生回数")
_COUNTS |= _words("play listen view click purchase order event visit", "s count") | _words("anzahl frequency")
_COUNTS |= _QUANTITIES
_SESSIONS = "session visit order invoice basket receipt transaction bestell rechnungs セッション 注文 伝票"
_EVENTS = "event action behavior behaviour interaction activity feedback イベント 行動"

_LISTS = _words("history sequence seq basket cart playlist clicks purchases likes itemseq itemsequence")
_STATISTICS = _words("avg average mean max min total no num")
_CODE = re.compile(r"(?i:(^|[\W_])(id|code|no|zip|postcode|zipcode)|コード|番号)$|[a-z](Id|ID|Code)$")

# For each role, its names from the surest down. Two columns with equally sure names are a question for the user.
_TIERS: dict[str, list[frozenset[str]]] = {
    "user": [
        _words(_USERS, _IDS) | _words("uid"),
        _words(_USERS) | _words("users"),
        _words(_USERS, "name email 名") | _words("email"),
        _words("userpseudo anonymous device cookie distinct fullvisitor", "id"),
    ],
    "item": [
        _words(f"{_ITEMS} stock", _IDS) | _words("iid sku skuid isbn asin 品番"),
        _words(_ITEMS) | _words("items parentasin isbn13 ean upc barcode jan janコード lineitemsku productsku aid"),
        _words(_ITEMS, "name title 名") | _words("title lineitemname タイトル"),
        _words("page post story", "id") | _words("page article", "url path") | _words("url page pagelocation slug"),
    ],
    "rating": [
        _RATINGS | _COUNTS,
        _words("value score weight preference label vote strength liked like recommended スコア 値"),
    ],
    "time": [
        _words("unix unixreview", "time timestamp"),  # beside the same times as text, these leave no doubt
        _words("timestamp datetime ts tstamp epoch 日時 タイムスタンプ")
        | _words("timestamp time ts", "ms utc")
        | _words(_ACTS, "timestamp datetime ts at 日時"),
        _words("date datum fecha tdat when 日付 年月日") | _words(_ACTS, "date datum on dt 日") | _words("date", _ACTS),
        _words("time created zeit uhrzeit 時刻 時間") | _words(_ACTS, "time") - _COUNTS,
        _words("day updatedat"),
    ],
    "order": [
        _words("position pos step timestep seq sequence") | _words("sequence seq step basket visit", "no number index"),
        _words("order ordernumber orderindex"),
    ],
    "session": [
        _words("session visit セッション", _IDS) | _words("session"),
        _words(_SESSIONS, _IDS) | _words("invoice basket order"),
    ],
    "event": [_words(_EVENTS, "type name kind 種別"), _words(_EVENTS) - {"feedback"}],
    "rank": [_words("rank ranking position pos")],
    "score": [_words("score scores prediction pred estimate est relevance probability similarity rating")],
    "name": [
        _words(_ITEMS, "name title 名") | _words("title lineitemname prodname タイトル 品名"),
        _words("name label bezeichnung 名前 名称"),
        _words("description productdescription itemdescription"),
    ],
}
_KNOWN = frozenset({"id", "code", "stock", "genre", "genres", "category", "age", "gender"}).union(
    *(t for r in _TIERS.values() for t in r)
)


def candidates(role: str, columns: Iterable[str]) -> list[str]:
    """The columns with the surest names for a role."""
    return next(iter(ranked(role, columns)), [])


def ranked(role: str, columns: Iterable[str]) -> list[list[str]]:
    """All the columns with a name for a role, in groups from the surest down."""
    keys = [(column, ({key(column)}, _field_keys(column, role))) for column in columns]
    groups = ([column for column, own in keys if own[way] & tier] for tier in _TIERS[role] for way in (0, 1))
    return [group for group in groups if group]


def _field_keys(column: str, role: str) -> set[str]:
    """What a field of a record may be called: `items.id` is an item_id, and `events.ts` a ts."""
    *above, field = column.split(".")
    if not above or (parent := singular(key(above[-1]))) in _STATISTICS:
        return set()
    # A user's own name or an item's own date says nothing of the row.
    own = parent in _TIERS["user"][1] or (role == "time" and parent in _TIERS["item"][1])
    return {parent + key(field)} | (set() if own and not is_id(field) else {key(field)})


def singular(name: str) -> str:
    return re.sub(r"(?i)(s|_?list)$", "", name)


def suit(role: str, columns: list[str]) -> bool:
    """Whether a table with these columns could be the log, or be about its items or its users."""
    has = {side: bool(candidates(side, columns)) for side in ("user", "item")}
    if role == "log":
        return all(has.values())
    return has[role] and not all(has.values())


def is_id(column: str) -> bool:
    """Whether a column is named as an id or a code of any kind."""
    return bool(_CODE.search(column)) or any(key(column) in _TIERS[role][0] for role in ("user", "item", "session"))


def is_list_of_items(column: str) -> bool:
    one = singular(key(column))
    return key(column) in _LISTS or (one != key(column) and any(one in tier for tier in _TIERS["item"]))


def known(cells: Iterable[str]) -> int:
    """How many different column names there are among these cells."""
    return len({key(cell) for cell in cells} & _KNOWN)


def name_ids(cells: list[str]) -> bool:
    """Whether these cells are surely a header: they name both a user and an item, or one of them as an id."""
    keys = {key(cell) for cell in cells}
    if "id" in keys or any(keys & _TIERS[role][0] for role in ("user", "item", "session")):
        return True
    return all(candidates(side, cells) for side in ("user", "item"))


def is_quantity(column: str) -> bool:
    """Whether a column counts the units of one purchase, and not how often something was done."""
    return key(column) in _QUANTITIES


def is_unnamed(column: str) -> bool:
    """Whether a column had no name, as the row labels that pandas and R write have none."""
    return key(column).startswith("unnamed") or column in ("", "index")


def are_numbers(header: list[str]) -> bool:
    """Whether a header only counts the columns from 0, as pandas does for a table without names."""
    return bool(header) and header == [str(number) for number in range(len(header))]


def hints_at_ratings(column: str) -> bool:
    return bool(re.search("rating|score|star(?!t)|like|overall|評価", key(column)))


def hints_at_items(column: str) -> bool:
    """Whether a column of names says that they are the items', as `product_name` does and `title` does not."""
    return key(column) in _TIERS["item"][2] - {"title", "タイトル"}


def kind_of(column: str) -> str | None:
    """The kind of log that a value column's name implies."""
    return "ratings" if key(column) in _RATINGS else "events" if key(column) in _COUNTS else None
