"""The short cut for plain values gives the tokens that reading them in full does."""

from hypothesis import example, given
from hypothesis import strategies as st

from searchlab.cluster.filter_fields import _read_tokens, _tokens


@given(st.text() | st.from_regex(r"[0-9]{1,17}|[A-Za-z]\D{0,90}", fullmatch=True))
@example("True")
@example("false\n")
@example("Infinity")
@example("NaN")
@example("007")
@example("a" + "ΐ" * 80)
def test_plain_values(text):
    assert _tokens(text) == _read_tokens(text)
