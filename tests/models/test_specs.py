"""Settings, and the text that names them."""

import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from konomi import KonomiError
from konomi.models import EASE, REGISTRY, parse, reference

registry = pytest.mark.parametrize("model", REGISTRY.values(), ids=REGISTRY)


@registry
def test_a_spec_with_every_setting_reads_back_as_the_same_model(model):
    whole = model(**dict(model()))
    assert parse(whole.spec) == pickle.loads(pickle.dumps(whole)) == whole
    assert parse(model.name).spec == model.name


@registry
def test_every_setting_has_help_and_the_ends_of_its_search_range_are_valid(model):
    assert reference.summary(model)
    assert all(each.help for each in reference.settings(model))
    for key, search in model.searched().items():
        for value in search.choices or (search.low, search.high):
            assert getattr(parse(model(**{key: value}).spec), key) == value


@registry
def test_a_pinned_model_is_not_tuned_again(model):
    assert (":" in model().pinned().spec) == bool(model.searched())


def test_spaces_and_capitals_do_not_matter_and_models_are_frozen():
    assert parse(" EASE : l2 = 30 , ") == EASE(l2=30)
    with pytest.raises(ValidationError):
        EASE().l2 = 1


def test_a_blend_keeps_the_settings_of_its_members():
    spec = "blend:members=[bias|mf:factors=4,epochs=3],weights=[0.25|0.75]"
    assert parse(spec).spec == spec
    assert parse(spec).members[1].epochs == 3


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("eaze", "Did you mean ease"),
        ("mf:factor=3", "Did you mean factors"),
        ("mf:factors", "no value for 'factors'"),
        ("mf:l2=1,l2=2", "gives l2 twice"),
        ("mf:factors=0", "factors=0: it should be greater than or equal to 1"),
        ("mf:factors=2.5", "integer"),
        ("mf:factors=1000000000", "less than or equal to"),
        ("ease:l2=nan", "finite"),
        ("ials:l2=auto", "cannot take l2"),
        ("user-knn:similarity=euclid", "'cosine', 'msd'"),
        ("blend:members=[bias],weights=[1|2]", "one weight per member"),
        ("blend:members=[blend],weights=[1]", "cannot be a member"),
        ("blend:members=bias", "cannot take members"),
    ],
)
def test_a_bad_spec_names_its_fault(spec, message):
    with pytest.raises(KonomiError, match=message):
        parse(spec)


@given(st.lists(st.sampled_from([*":=,[]| 1-", "ease", "blend", "l2", "members", "auto", "self"]), max_size=9))
def test_any_text_is_a_model_or_a_message(words):
    for start in ("", "blend:members=", "ease:"):
        try:
            assert parse(start + "".join(words)).name in REGISTRY
        except KonomiError as error:
            assert str(error)
