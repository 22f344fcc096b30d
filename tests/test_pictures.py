"""Embedding pictures, and finding them by words and by example."""

import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer
from suite_data import learn, opinions
from support import SAMPLE, ids, read_jsonl, saved, scores
from tiny_models import save_sentence_model
from tiny_pictures import LABELS, as_bytes, drawn, save_clip, save_vit

import searchlab
from searchlab import SearchlabError, UsageError
from searchlab.checkpoints.hub import fetch_model
from searchlab.checkpoints.names import DEFAULT_ANSWERER, DEFAULT_PICTURE_MODEL
from searchlab.checkpoints.vit_checkpoint import read_picture_model
from searchlab.encoders.backends import open_model
from searchlab.encoders.compute_options import CPU_FP32
from searchlab.encoders.integer_layers import use_integer_products
from searchlab.encoders.vit_encoder import LabelSpace, VitEncoder
from searchlab.errors import UnreadableError
from searchlab.ingest import formats
from searchlab.ingest.parts import ImagePart
from searchlab.ingest.pictures import decode, load
from searchlab.jobs.training_corpus import IndexCorpus
from searchlab.models.transformer import Block
from searchlab.models.vit import VitSettings
from searchlab.ranking.vector_models import model_of


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    return save_vit(tmp_path_factory.mktemp("vit"))


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return save_clip(tmp_path_factory.mktemp("clip"))


@pytest.fixture
def bare():
    """Six pictures and a text, with no vectors."""
    for number in range(6):
        saved(as_bytes(drawn(number)), f"f/{number}.png")
    saved("I left my laptop on the train.", "f/note.txt")
    index = searchlab.Index("x")
    index.update("f", images=True)
    return index


@pytest.fixture
def index(bare, tiny, vit):
    bare.embed(tiny, picture_model=vit, precision="fp32")
    return bare


def our_logits(folder, tiny, image):
    model = read_picture_model("vit", folder)
    key = f"test-{len(model.labels)}"
    encoder = VitEncoder(model, open_model("tiny", tiny), key, CPU_FP32)
    return model, encoder.logits(image)


def their_logits(folder, image):
    pixels = transformers.ViTImageProcessorPil.from_pretrained(folder)(image, return_tensors="pt")
    with torch.inference_mode():
        return transformers.ViTForImageClassification.from_pretrained(folder)(**pixels).logits[0]


def test_logits_match_transformers(vit, tiny):
    _, ours = our_logits(vit, tiny, drawn(0))
    np.testing.assert_allclose(ours, their_logits(vit, drawn(0)), atol=1e-4)


def test_the_published_vit_matches_transformers_and_sees_a_zebra(hub, data, tiny):
    folder = hub(DEFAULT_PICTURE_MODEL, for_pictures=True)
    image = decode(load(data / "tasks/coco_tiny/images/000000281789.jpg"), "zebra").image
    model, ours = our_logits(folder, tiny, image)
    np.testing.assert_allclose(ours, their_logits(folder, image), atol=1e-4)
    assert model.labels[ours.argmax()] == "zebra"


@pytest.mark.skipif(not torch.cpu.get_capabilities().get("avx2"), reason="The kernels are x86's.")
def test_integer_products_keep_a_block_that_normalises_first():
    torch.manual_seed(0)
    network = torch.nn.ModuleList([Block(32, 4, 64, "gelu", 1e-12, 0, norm_first=True)]).eval()
    states = 3 * torch.randn(2, 5, 32)
    with torch.inference_mode():
        expected = network[0](states, None)
        use_integer_products(network, 16)
        torch.testing.assert_close(network[0](states, None), expected, atol=1e-2, rtol=0)


def test_a_picture_of_one_thing_is_nearest_to_its_name(tiny):
    space = LabelSpace(open_model("tiny", tiny), LABELS, "test-6")
    vectors = space.place(100 * np.eye(len(LABELS), dtype=np.float32))
    names = searchlab.Model(tiny).embed([f"a {label.split(',')[0]}" for label in LABELS])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert ((names - names.mean(0)) @ vectors.T).argmax(axis=1).tolist() == list(range(6))


def test_before_embed_each_search_names_the_command(bare, command):
    assert "run `searchlab embed x`" in command("search", "x", "zebra").stderr
    for given in (["--image", "f/0.png"], ["--like", "f/0.png"]):
        assert "run `searchlab embed x`" in command("search", "x", *given, status=1).stderr


def test_the_commands_embed_and_print_pictures(bare, tiny, vit, command, as_json):
    result = command("embed", "x", "--model", tiny, "--picture-model", vit)
    assert result.stdout.startswith("Embedded 1 document as 1 passage and 6 pictures with")
    given = "search", "x", "--image", "f/3.png", "-k", 1
    assert "f/3.png, score 1.000\n    A picture, 48 × 32" in command(*given).stdout
    assert command(*given, "--format", "grep").stdout == "f/3.png:1:A picture, 48 × 32\n"
    [hit] = as_json(*given, "--passages", 1)
    assert (hit["is_picture"], hit["path"]) == (True, str(Path("f/3.png").absolute()))
    assert "line" not in hit
    assert "is_picture" not in as_json("search", "x", "laptop", "--ranker", "tfidf")[0]
    assert as_json("show", "x", "f/3.png")["is_picture"]
    assert "is_picture" not in as_json("show", "x", "f/note.txt")


@pytest.mark.parametrize(
    "ranker", [None, "dense", "hybrid(feedback=0,smoothing=0)", "bm25 + dense"]
)
def test_a_picture_finds_itself_and_then_what_like_finds(index, ranker):
    expected = ids(index.search(ranker="dense", like="f/2.png"))
    assert ids(index.search(ranker=ranker, like="f/2.png")) == expected
    for image in ("f/2.png", Path("f/2.png"), Path("f/2.png").read_bytes()):
        hits = index.search(ranker=ranker, image=image, explain=True)
        assert ids(hits) == ["f/2.png", *expected]
    assert ids(index.search(ranker=ranker, image="f/2.png", where="extension = 'txt'")) == [
        "f/note.txt"
    ]


def test_a_bad_request_by_picture_says_why(index, sample):
    for given, message in (
        ({"image": b"GIF89a"}, "no JPEG, PNG or WebP"),
        ({"image": b""}, "it is empty"),
        ({"image": "gone.png"}, "No such file"),
        ({"image": "f"}, "Is a directory"),
        ({"image": 3}, "a file's path or its bytes"),
        ({"image": "f/0.png", "query": "a"}, "not both"),
        ({"image": "f/0.png", "like": "f/0.png"}, "not both"),
        ({"image": "f/0.png", "ranker": "tfidf > dense"}, "a picture has none"),
        ({"like": "f/0.png", "ranker": "bm25"}, "a picture has none"),
    ):
        with pytest.raises(SearchlabError, match=message):
            index.search(**given)
    with pytest.raises(SearchlabError, match="has no pictures"):
        sample.search(image="f/0.png")
    index.set_default_ranker("bm25")
    assert index.search(image="f/0.png")[0].id == "f/0.png"


@pytest.mark.parametrize("ranker", ["rerank(depth=5)", "tfidf + dense", "rrf(tfidf, dense)"])
def test_texts_that_share_a_word_do_not_bury_a_picture(index, ranker, monkeypatch):
    index.update(read_jsonl(SAMPLE / "corpus.jsonl"))
    index.embed()
    assert len(index.search("days", ranker="tfidf")) > 5
    vectors, ordinal = index._reader.read(
        lambda snapshot: (snapshot.vectors(None), snapshot.ordinal_of("f/2.png"))
    )
    vector = vectors.collection.centre(ordinal)
    monkeypatch.setattr(model_of(vectors), "embed", lambda _: vector[None])
    hits = index.search("days", ranker=ranker, explain=True)
    assert hits[0].id == "f/2.png"
    assert hits[0].explanation.parts[0].name == "tfidf"


def test_among_pictures_a_name_counts_like_any_title(index):
    Path("f/note.txt").unlink()
    Path("f/4.png").rename("f/birthday.png")
    index.update()
    assert index.search("birthday", ranker="rerank(dense=0.5)")[0].id == "f/birthday.png"


def test_a_model_that_reads_text_leaves_pictures_in_their_places(index, tiny_cross):
    before = ids(index.search("laptop", ranker="dense"))
    for reader in (f"cross:{tiny_cross}", "maxsim"):
        assert ids(index.search("laptop", ranker=f"dense > {reader}")) == before


def test_only_a_changed_picture_is_embedded_again(index, tiny, vit):
    saved(as_bytes(drawn(10)), "f/0.png")
    Path("f/1.png").rename("f/moved.png")
    Path("f/2.png").touch()
    shutil.copy("f/3.png", "f/copy.png")
    changes = index.update("f")
    assert (changes.added, changes.updated, changes.removed) == (2, 1, 1)
    assert index.info().vectors[0].missing == 3
    report = index.embed(precision="fp32")
    assert (report.pictures, report.reused) == (3, 2)
    index.compact()
    assert not index.check().problems
    fresh = searchlab.Index("fresh")
    fresh.update("f", images=True)
    fresh.embed(tiny, picture_model=vit, precision="fp32")
    expected = pytest.approx(scores(fresh, "train", "dense"), abs=1e-5)
    assert scores(index, "train", "dense") == expected


def test_pictures_can_come_to_an_index_of_texts(bare, tiny, vit):
    bare.update("f", images=False, prune=True)
    bare.embed(tiny)
    bare.update("f", images=True)
    for given in ({"image": "f/0.png"}, {"like": "f/0.png"}):
        with pytest.raises(SearchlabError, match=r"no vectors? yet; run `searchlab embed"):
            bare.search(**given)
    assert bare.embed(picture_model=vit).documents == 6
    assert bare.search(image="f/0.png")[0].id == "f/0.png"


def test_a_file_that_changed_after_index_is_not_embedded_in_its_place(bare, tiny, vit, caplog):
    saved(as_bytes(drawn(10)), "f/0.png")
    Path("f/1.png").unlink()
    assert bare.embed(tiny, picture_model=vit).pictures == 4
    assert "0.png: it has changed since" in caplog.text
    assert "2 files could not be read as indexed; run `index`" in caplog.text
    bare.update()
    assert bare.info().vectors[0].missing == 0
    assert bare.search(image="f/0.png")[0].id == "f/0.png"


def test_a_picture_is_embedded_although_its_copy_has_gone(bare, tiny, vit):
    shutil.copy("f/0.png", "f/copy.png")
    bare.update()
    Path("f/0.png").unlink()
    bare.embed(tiny, picture_model=vit)
    assert "f/copy.png" in ids(bare.search(image="f/copy.png", k=2))


@pytest.fixture
def films(bare, monkeypatch):
    """Markdown stands in for video: a text, and a frame for each digit of the file's name."""

    def frames(file):
        def decode(number, _side):
            if not file.path.exists():
                raise UnreadableError(file.path, "it has gone")
            return drawn(int(number))

        return [ImagePart(number, partial(decode, number)) for number in file.path.stem]

    row = replace(formats.FORMATS["markdown"], parts="frames")
    real = formats.imported
    monkeypatch.setitem(formats.FORMATS, "markdown", row)
    monkeypatch.setitem(formats.IMAGE_FORMATS, "markdown", row)
    monkeypatch.setattr(
        formats, "imported", lambda name: frames if name == "frames" else real(name)
    )
    saved("the office opens early", "f/789.md")
    saved("book a train", "f/98.md")
    bare.update()
    return bare


@pytest.mark.parametrize("group_characters", [1, 10**6])
def test_a_document_is_found_by_each_of_its_parts(films, tiny, vit, monkeypatch, group_characters):
    def stop(activity, done, total):
        if activity == "Embedding pictures" and done % 1:
            raise KeyboardInterrupt

    monkeypatch.setattr("searchlab.encoders.shard_job.GROUP_CHARACTERS", group_characters)
    monkeypatch.setattr("searchlab.encoders.shard_job.SHARD_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        films.embed(tiny, picture_model=vit, precision="fp32", progress=stop)
    assert films.info().vectors[0].missing == 2
    report = films.embed(precision="fp32")
    assert (report.documents, report.passages, report.reused) == (2, 7, 3)
    [hit] = films.search(k=1, ranker="dense", image=as_bytes(drawn(7)))
    assert (hit.id, hit.score) == ("f/789.md", pytest.approx(1, abs=1e-3))
    [hit] = films.search(f"{films.document('f/98.md').title} book a train", 1, "dense")
    assert (hit.id, hit.score) == ("f/98.md", pytest.approx(1, abs=1e-3))


def test_a_document_with_an_unreadable_part_stays_without_vectors(films, tiny, vit):
    Path("f/789.md").unlink()
    assert films.embed(tiny, picture_model=vit).documents == 8
    assert films.info().vectors[0].missing == 1
    assert films.search(k=1, ranker="dense", image=as_bytes(drawn(9)))[0].id == "f/98.md"


def test_an_interrupted_run_keeps_its_shards(bare, tiny, vit, monkeypatch):
    def stop(activity, done, total):
        if (activity, done) == ("Embedding pictures", 4):
            raise KeyboardInterrupt

    monkeypatch.setattr(
        "searchlab.encoders.shard_job._MOST_GROWTH", 1
    )  # Each group has two pictures.
    monkeypatch.setattr("searchlab.encoders.shard_job.GROUP_SECONDS", 1e6)
    monkeypatch.setattr("searchlab.encoders.shard_job.SHARD_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        bare.embed(tiny, picture_model=vit, progress=stop)
    assert bare.embed().pictures == 2


def test_lost_vectors_are_made_again(index):
    before = scores(index, "train", "dense")
    for shard in index.path.glob("*.faiss"):
        shard.write_bytes(b"lost")
    assert index.check(repair=True).repaired
    assert index.embed(precision="fp32").pictures == 6
    assert scores(index, "train", "dense") == pytest.approx(before, abs=1e-5)


def test_another_picture_model_needs_replace_and_every_file(bare, tiny, vit):
    bare.embed(tiny, picture_model=shutil.copytree(vit, "./old"))
    before = scores(bare, "train", "dense")
    Path("old").rename("mine")
    with pytest.raises(SearchlabError, match=r"its new place as `picture_model=\.\.\.`"):
        bare.search(image="f/0.png")
    assert bare.embed(picture_model="./mine").documents == 0
    save_vit("mine", seed=1)
    with pytest.raises(SearchlabError, match=r"mine have changed.*--replace"):
        bare.search(image="f/0.png")
    with pytest.raises(SearchlabError, match="add `replace=True`"):
        bare.embed()
    Path("f").rename("unmounted")
    with pytest.raises(SearchlabError, match="the old vectors still serve"):
        bare.embed(replace=True)
    assert scores(bare, "train", "dense") == before
    Path("unmounted").rename("f")
    assert bare.embed(replace=True).pictures == 6
    assert scores(bare, "train", "dense")["f/0.png"] != before["f/0.png"]


def test_a_second_text_model_takes_the_same_picture_model(index, tmp_path):
    other = save_sentence_model(tmp_path / "other", dense=True, seed=1)
    assert index.embed(other).pictures == 6
    [hit] = index.search(k=1, ranker=f"dense:{other}", image="f/5.png")
    assert (hit.id, hit.score) == ("f/5.png", pytest.approx(1, abs=1e-3))


def test_a_model_that_is_no_vit_is_refused(bare, tiny, vit, clip):
    for wrong in (tiny, clip):
        with pytest.raises(SearchlabError, match="no ViT classifier"):
            bare.embed(tiny, picture_model=wrong)
    with pytest.raises(UsageError, match="reads pictures itself"):
        bare.embed(clip, picture_model=vit)
    config = Path(shutil.copytree(vit, "broken"), "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"num_attention_heads": 0}))
    with pytest.raises(SearchlabError, match="'num_attention_heads' is no size"):
        bare.embed(tiny, picture_model="./broken")


def test_another_kind_of_model_on_the_hub_is_refused_before_its_weights(clip, monkeypatch):
    given = []
    files = [SimpleNamespace(rfilename=file.name) for file in clip.iterdir()]
    monkeypatch.setattr(
        huggingface_hub, "model_info", lambda *_, **__: SimpleNamespace(siblings=files)
    )
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda _, file, **__: given.append(file) or clip / file
    )
    with pytest.raises(SearchlabError, match=r"A CLIP model goes in `model=\.\.\.`"):
        fetch_model("someone/clip", for_pictures=True)
    assert given == ["config.json"]


def test_the_picture_model_outlives_a_commit(index, monkeypatch):
    index.search(image="f/0.png")
    monkeypatch.setattr(VitSettings, "load", None)
    index.delete("f/1.png")
    assert searchlab.Index("x").search(image="f/0.png")[0].id == "f/0.png"


def test_encode_leaves_pictures_out_and_says_so(bare, tiny, caplog):
    searchlab.encode(bare.path, output="out", model=tiny)
    assert list(searchlab.load_vectors("out")[0]) == ["f/note.txt"]
    assert "pictures are left out: 6" in caplog.text
    with pytest.raises(UsageError, match="text only"):
        searchlab.encode("f", output="other", model=tiny, images=True)


def test_ask_spends_no_passage_on_a_picture(bare, hub):
    hub(DEFAULT_ANSWERER)
    Path("f/0.png").rename("f/where I left my laptop.png")
    bare.update()
    question = "Where did I leave my laptop?"
    assert bare.search(question)[0].is_picture
    assert "train" in bare.ask(question, k=1, min_score=0).text


def test_a_text_classifier_gives_a_picture_no_label(bare):
    learn("classifier", opinions(), "m", {"width": 16, "hidden": 12}, arch="cnn", steps=2)
    assert sum(bare.annotate("./m", field="mood").labels.values()) == 1
    assert "mood" in bare.document("f/note.txt").metadata
    assert bare.info().annotations[0].missing == 0


def test_training_does_not_read_the_names_of_pictures(bare):
    assert [key for key, _, _ in IndexCorpus(bare.path).texts()] == ["f/note.txt"]


@pytest.mark.parametrize("layout", ["transformers", "a module's folder"])
def test_a_clip_model_embeds_pictures_itself(bare, clip, layout):
    library = SentenceTransformer(str(clip))
    if layout != "transformers":
        clip = Path(shutil.copytree(clip, "model/0_CLIPModel")).parent
        module = {"idx": 0, "name": "0", "path": "0_CLIPModel"}
        listed = [module | {"type": "sentence_transformers.models.CLIPModel"}]
        saved(json.dumps(listed), "model/modules.json")
    saved(as_bytes(drawn(0, (60_000, 1))), "f/line.png")
    bare.update()
    assert bare.embed(clip).pictures == 7
    vectors = library.encode([drawn(number) for number in range(6)], normalize_embeddings=True)
    # The library would open the second as a picture.
    for query in ("a train", "f/0.png"):
        expected = vectors @ library.encode([{"text": query}], normalize_embeddings=True)[0]
        found = scores(bare, query, "dense")
        assert [found[f"f/{number}.png"] for number in range(6)] == pytest.approx(
            expected, abs=1e-5
        )
    assert bare.search(image="f/4.png")[0].id == "f/4.png"
