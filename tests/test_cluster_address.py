import pytest
from hypothesis import given
from hypothesis import strategies as st

from searchlab import UsageError
from searchlab.cluster.client.address import parse_address
from searchlab.files import is_address
from searchlab.store.location import cluster_address, cluster_folder


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("opensearch+http://a:9201/docs", "opensearch+http://a:9201/docs"),
        ("OpenSearch+HTTPS://Search.Example/docs/", "opensearch+https://search.example:9200/docs"),
        (" opensearch+http://a/docs\n", "opensearch+http://a:9200/docs"),
        ("opensearch+http://b:1,[::1],b:1/.docs", "opensearch+http://[::1]:9200,b:1/.docs"),
        ("opensearch+http://bü.example/caf%C3%A9", "opensearch+http://xn--b-eha.example:9200/café"),
    ],
)
def test_an_address_has_one_written_form(typed, meant):
    assert is_address(typed)
    assert str(parse_address(typed)) == meant


@pytest.mark.parametrize(
    "text",
    [
        *(f"opensearch{scheme}a:9200/docs" for scheme in ("://", "+ftp://", "+http:/", "-http://")),
        *(f"opensearch+http://{nodes}/docs" for nodes in ("", "a,", "a:x", "a:0", "a:99999")),
        *(f"opensearch+http://{nodes}/docs" for nodes in ("::1", "a b", "a?x", "a#x", "[a]")),
        *(f"opensearch+http://a{name}" for name in ("", "/", "/Docs", "/a b", "/" + "x" * 201)),
        *(f"opensearch+http://a/{name}" for name in ("*", "a,b", "_all", "-a", "far:a", "<a>")),
        *(f"opensearch+http://a/{name}" for name in ("..", "%2e%2e", "a/_doc", "a%2fb", "%252a")),
        *(f"opensearch+http://a/{name}" for name in ("a?pretty", "a#b", "a\nb", "\udcff", "%ff")),
    ],
    ids=ascii,
)
def test_a_mistyped_address_is_refused(text):
    assert is_address(text)
    with pytest.raises(UsageError, match="cluster's"):
        parse_address(text)


@pytest.mark.parametrize("scheme", ["opensearch+https", "opensearch"])
@pytest.mark.parametrize("password", ["hunter2", "hunter2/x", "hunter2#x", "hunter2@x"])
def test_a_password_in_an_address_is_refused_and_not_repeated(scheme, password):
    with pytest.raises(UsageError, match="SEARCHLAB_CLUSTER_AUTH") as refusal:
        parse_address(f"{scheme}://ann:{password}@a/docs")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("name", ["opensearch", "opensearch/docs", "opensearch-notes", "./a"])
def test_a_folder_may_be_named_after_opensearch(name):
    assert not is_address(name)


@given(st.text("a1:[],./%é _", max_size=12))
def test_what_is_accepted_reads_back_the_same(rest):
    try:
        address = parse_address(f"opensearch+http://{rest}/docs")
    except UsageError:
        return
    assert address.index == "docs"
    assert parse_address(str(address)) == address


@given(st.integers(1, 60), st.text("a.é=", min_size=1, max_size=100))
def test_any_address_has_a_folder_that_gives_it_back(nodes, name):
    address = f"opensearch+http://{','.join(f'n{n}:9200' for n in range(nodes))}/x{name}"
    folder = cluster_folder(address)
    assert cluster_address(folder) == address
    assert max(map(len, folder.parts)) <= 255
    assert cluster_address(folder / "below") is None
