import json

import h5py
import numpy as np
import pytest
import torch

from searchlab import Model
from searchlab.checkpoints.checkpoint import read_checkpoint
from searchlab.encoders.passages import TokenSplitter
from searchlab.models.elmo import Elmo, ElmoPretraining, ElmoSettings
from searchlab.models.embedder import ScalarMix


@pytest.mark.parametrize("variant", ["allennlp", "bilm-tf"])
def test_published_weights_give_the_published_states(data, variant):
    """Each direction's state was carried from sentence to sentence, as if they were one text."""
    folder = data / "tasks/elmo_fixture" / variant
    checkpoint = read_checkpoint("elmo", folder)
    elmo, splitter = checkpoint.load_network(), TokenSplitter(checkpoint)

    @torch.no_grad()
    def top_states(texts):
        states = elmo(torch.from_numpy(np.concatenate(texts)).long()[None])[0]
        return [text[1:-1] for text in states.split([len(text) for text in texts])]

    for row, sentences in enumerate(json.loads(next(folder.glob("*sentences.json")).read_text())):
        texts = [splitter.words(sentence.split())[0] for sentence in sentences]
        directions = zip(top_states(texts), top_states(texts[::-1])[::-1], strict=True)
        with h5py.File(folder / f"lm_embeddings_{row}.hdf5") as file:
            for step, (ahead, behind) in enumerate(directions):
                found = torch.cat([ahead.chunk(2, -1)[0], behind.chunk(2, -1)[1]], -1)
                expected = np.concatenate(file[str(step)][()], axis=-1)
                np.testing.assert_allclose(found, expected, atol=1e-5)


def test_the_character_network_gives_the_published_word_vectors(data):
    folder = data / "tasks/elmo_fixture/allennlp"
    words = (folder / "vocab_test.txt").read_text().split()
    with h5py.File(folder / "elmo_token_embeddings.hdf5") as file:
        expected = file["embedding"][()]
    found = [Model(folder).embed_words(words[at : at + 200], [0])[:, :16] for at in (0, 200, 400)]
    plain = [word not in ("<S>", "</S>") for word in words]
    np.testing.assert_allclose(np.concatenate(found)[plain], expected[plain], atol=1e-5)


def test_a_vector_depends_on_no_other_text(data):
    model = Model(data / "tasks/elmo_fixture/allennlp")
    texts = ["A short one.", "Another text, that is a good deal longer than the first.", "Word"]
    alone = np.concatenate([model.embed([text]) for text in texts])
    np.testing.assert_allclose(model.embed(texts), alone, atol=1e-5)


@pytest.mark.parametrize("clip", [0, 3])
def test_neither_direction_sees_its_target(clip):
    torch.manual_seed(0)
    model = ElmoPretraining(Elmo(ElmoSettings(50, 8, 16, cell_clip=clip))).eval()
    tokens, mask = torch.randint(25, (1, 12)), torch.arange(12)[None] < 9
    before = model.contexts(tokens, mask)[:, 0, :7]
    for target in range(7):
        changed = tokens.clone()
        changed[0, target + 1] += 25
        ahead, behind = (model.contexts(changed, mask)[:, 0, :7] != before).any(-1).tolist()
        assert ahead == [place > target for place in range(7)]
        assert behind == [place < target for place in range(7)]


def test_the_fused_lstm_equals_the_step_by_step_one():
    torch.manual_seed(0)
    elmo, clipped = (Elmo(ElmoSettings(50, 8, 16, cell_clip=clip)).eval() for clip in (0, 1e9))
    clipped.load_state_dict(elmo.state_dict())
    tokens, mask = torch.randint(50, (3, 9)), torch.arange(9) < torch.tensor([[9], [4], [1]])
    fused, stepped = elmo.layers(tokens, mask), clipped.layers(tokens, mask)
    assert len(fused) == 3
    for one, other in zip(fused, stepped, strict=True):
        torch.testing.assert_close(one[mask], other[mask])


def test_the_scalar_mix_learns_its_layer_and_its_scale():
    torch.manual_seed(0)
    layers, mix = list(torch.randn(3, 100)), ScalarMix([1, 1, 1])
    optimiser = torch.optim.Adam(mix.parameters(), 0.1)
    for _ in range(200):
        optimiser.zero_grad()
        (mix(layers) - 2 * layers[1]).square().mean().backward()
        optimiser.step()
    assert mix.scores.softmax(0)[1] > 0.95
    assert mix.gamma.item() == pytest.approx(2, abs=0.1)
