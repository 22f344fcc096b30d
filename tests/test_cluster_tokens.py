"""The short cut for plain values gives the tokens that reading them in full does."""

from operator import add
from string import ascii_letters, digits

from hypothesis import example, given
from hypothesis import strategies as st

from searchlab.cluster.fields.filter_fields import _read_tokens, _tokens

NO_DIGITS = st.text(st.characters(exclude_categories=["Nd"]), max_size=90)
WORDS = st.builds(add, st.sampled_from(ascii_letters), NO_DIGITS)


@given(st.text() | st.text(digits, min_size=1, max_size=17) | WORDS)
@example("True")
@example("false\n")
@example("Infinity")
@example("NaN")
@example("007")
@example("a" + "ΐ" * 80)
def test_plain_values(text):
    assert _tokens(text) == _read_tokens(text)
