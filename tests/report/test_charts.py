from hypothesis import given
from hypothesis import strategies as st

from konomi.report.charts import Axis, labels


@given(st.lists(st.floats(-1e6, 1e6, width=32), min_size=1), st.booleans())
def test_an_axis_holds_its_values_and_has_distinct_ticks(values, from_zero):
    axis = Axis.linear(values, from_zero)
    assert all(0 <= axis(each) <= 100 for each in [*values, *axis.ticks])
    assert 2 <= len(set(axis.ticks.values())) == len(axis.ticks) <= 6


def test_steps_that_multiply_get_a_log_axis():
    assert Axis.through({x: str(x) for x in (1, 10, 100)})(10) == 50
    assert Axis.through({x: str(x) for x in (10, 20, 30)})(20) == 50


def test_long_specs_are_told_apart_by_what_differs():
    specs = ["ease:l2=300", "user-knn:similarity=pearson,k=15", "user-knn:similarity=pearson,k=30"]
    found = [tuple(each.values()) for each in labels(specs).values()]
    assert found == [("ease:l2=300", ""), ("user-knn #1", "k=15"), ("user-knn #2", "k=30")]
