"""Gradients against enumeration, and the KL against its closed form."""

import itertools
import math

import pytest
import torch
import transformers
from torch.distributions import Normal

from czlm_eval.encoders import open_encoder
from czlm_eval.generation import latent, objectives, recurrent
from czlm_eval.generation.writer import Writer
from tests.generation.samples import rows

PROMPT, END = [1, 0], 2
TEXTS = [[END], *([first, second] for first in (0, 1) for second in (0, 1, END))]
"""All that three tokens can spell in two steps."""
REWARDS = torch.tensor([0.3, 1.0, -0.5, 2.0, 0.1, 0.7, -1.0])


@pytest.fixture
def writer(llama):
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.LlamaConfig(vocab_size=3, initializer_range=0.5, **sizes)
    return Writer(transformers.LlamaForCausalLM(config), transformers.AutoTokenizer.from_pretrained(llama))


def gradient(writer, value):
    return torch.cat(
        [own.flatten() for own in torch.autograd.grad(value, writer.parameters(), retain_graph=True)]
    )


def stock_log_prob(writer, prompt, text):
    logits = writer.model(torch.tensor([prompt + text])).logits[0, len(prompt) - 1 : -1]
    return logits.log_softmax(-1)[range(len(text)), text].sum()


@pytest.mark.parametrize("given", [[], [1]])
def test_mixer_gives_the_gradient_of_the_expected_reward_and_of_the_given_tokens(writer, given):
    """The loss of every pair of samples, weighted by its chance, against the expectation itself."""
    texts = [given + text for text in TEXTS]
    chances = torch.stack([stock_log_prob(writer, PROMPT + given, text) for text in TEXTS]).exp()
    assert chances.sum().item() == pytest.approx(1)
    exact = chances @ REWARDS + stock_log_prob(writer, PROMPT, given)

    found, lengths = writer.log_probs([PROMPT] * len(texts), texts), torch.tensor([len(given)] * 2)
    expected_loss = sum(
        chances[pair].prod().detach() * objectives.mixed_loss(found[pair], lengths, REWARDS[pair][None])
        for pair in map(list, itertools.product(range(len(texts)), repeat=2))
    )
    torch.testing.assert_close(
        -gradient(writer, expected_loss), gradient(writer, exact), atol=1e-5, rtol=1e-4
    )


def test_exact_verdicts_on_beginnings_give_the_gradient_of_the_expected_last_verdict(writer):
    chances = torch.stack([stock_log_prob(writer, PROMPT, text) for text in TEXTS]).exp()

    def verdict(beginning):
        weights = chances.detach() * torch.tensor([text[: len(beginning)] == beginning for text in TEXTS])
        return weights @ REWARDS / weights.sum()

    found = writer.log_probs([PROMPT] * len(TEXTS), TEXTS)
    verdicts = torch.tensor([[verdict(text[:length]) for length in range(3)] for text in TEXTS])
    losses = torch.stack([objectives.verdict_loss(found[[at]], verdicts[[at]]) for at in range(len(TEXTS))])
    estimate, exact = -gradient(writer, chances.detach() @ losses), gradient(writer, chances @ REWARDS)
    torch.testing.assert_close(estimate, exact, atol=1e-5, rtol=1e-4)


def test_samples_come_from_the_models_own_distribution(writer):
    drawn = objectives.sample(writer, [PROMPT] * 4000, 2)
    chances = [stock_log_prob(writer, PROMPT, text).exp().item() for text in TEXTS]
    assert [drawn.count(text) / len(drawn) for text in TEXTS] == pytest.approx(chances, abs=0.025)


def test_a_verdict_sees_the_whole_source_and_the_text_only_so_far(causal):
    judge = objectives.Discriminator(Writer.load(open_encoder(str(causal)))).eval()
    torch.nn.init.normal_(judge.head.weight)
    seen = []
    judge.encoder.register_forward_hook(lambda _, inputs, output: seen.append(output[0][:, 0]))
    ids = torch.tensor([[5, 6, 7, 8, 9], [5, 6, 7, 8, 20], [5, 20, 7, 8, 9]])
    same, last_differs, _ = judge(ids, torch.tensor([3, 3, 3]), 2)
    assert torch.isclose(same, last_differs, atol=1e-6).tolist() == [True, True, False]
    assert not torch.allclose(seen[0][0], seen[0][2])


def test_the_kl_has_its_closed_form_and_free_bits_stop_a_units_gradient():
    mean = torch.tensor([[1.0, 0.1], [-2.0, 0.1]], requires_grad=True)
    posterior, prior = Normal(mean, torch.tensor([0.5, 2.0])), Normal(torch.tensor([0.5, 0.0]), 2.0)

    def closed(m, s, prior_mean):
        return math.log(2 / s) + (s**2 + (m - prior_mean) ** 2) / (2 * 2**2) - 0.5

    first, second = (closed(1, 0.5, 0.5) + closed(-2, 0.5, 0.5)) / 2, closed(0.1, 2, 0)
    assert latent.kl_cost(posterior, prior, 0).item() == pytest.approx(first + second)
    assert latent.usage(posterior, prior) == {"kl": pytest.approx(first + second), "active_units": 1}
    cost = latent.kl_cost(posterior, prior, 0.25)
    assert cost.item() == pytest.approx(first + 0.25)
    assert (torch.autograd.grad(cost, mean)[0] != 0).tolist() == [[True, False]] * 2


def test_the_lstm_decodes_with_the_probabilities_that_it_trains_with():
    torch.manual_seed(0)
    writer = recurrent.new_writer((text for row in rows() for text in row), 64).eval()
    prompts = [[*ids, writer.end] for ids in writer.encode(["název=Orel", rows()[0][0]])]
    ids, mask = writer.padded(prompts, "left")
    beams = {"num_beams": 3, "num_return_sequences": 3, "length_penalty": 0.0, "max_new_tokens": 5}
    output = writer.model.generate(
        ids, attention_mask=mask.long(), output_scores=True, return_dict_in_generate=True, **beams
    )
    texts = output.sequences[:, ids.shape[1] :].tolist()
    taught = writer.log_probs([prompt for prompt in prompts for _ in range(3)], texts).sum(dim=1)
    torch.testing.assert_close(output.sequences_scores, taught.detach())
