"""Which tokens a prompt becomes, which of them a selector names, and which pass that touches."""

import io

import pytest
import torch
from rich.console import Console
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
from transformers import PreTrainedTokenizerFast

from interventions import (
    AddDirection,
    From,
    Generated,
    Marker,
    Prompt,
    Request,
    Span,
    generate,
    load_model,
    preview,
    score,
)
from tests.interventions.families import WIDTH, encode, random_module
from tests.interventions.oracle import close, differ

V = torch.randn(WIDTH, generator=torch.Generator().manual_seed(3))


def shown(model, prompt, at):
    width = model.config.hidden_size
    return repr(preview(model, prompt, AddDirection(torch.ones(width), layer=0, at=at))).replace("⟧⟦", "")


@pytest.mark.parametrize(
    ("at", "expected"),
    [
        (None, "⟦ab.cab.d…reply…⟧"),
        (Prompt(), "⟦ab.cab.d⟧"),
        (Generated(), "ab.cab.d⟦…reply…⟧"),
        ([0, -1], "⟦a⟧b.cab.⟦d⟧"),
        (torch.tensor([1, 2]), "a⟦b.⟧cab.d"),
        (range(2), "⟦ab⟧.cab.d"),
        (Marker("b."), "ab⟦.⟧cab⟦.⟧d"),
        (Marker("ab", occurrence=-1, count=2), "ab.ca⟦b⟧.d"),
        (Span("ab"), "⟦ab⟧.c⟦ab⟧.d"),
        (From("b."), "a⟦b.cab.d…reply…⟧"),
        (From(Marker("ab", occurrence=1)), "ab.ca⟦b.d…reply…⟧"),
        (From(-1), "ab.cab.⟦d…reply…⟧"),
        (0 | Marker("c") | Generated(), "⟦a⟧b.⟦c⟧ab.d⟦…reply…⟧"),
    ],
)
@pytest.mark.parametrize("prompt", ["ab.cab.d", encode("ab.cab.d")], ids=["text", "ids"])
def test_what_each_selector_names(llama, prompt, at, expected):
    assert shown(llama, prompt, at) == expected


@pytest.mark.parametrize("name", ["tiny", "gpt2"])
@pytest.mark.parametrize("marker", ["§", "🦉", "ocean", " sea", "\n", "naïve"])
def test_a_marker_is_the_token_that_completes_it(request, name, marker):
    model = request.getfixturevalue(name)
    tokenizer, text = model.tokenizer, f"It is 🌊,  so{marker}. And again: {marker} there"
    # The second way of spelling it is not the one that the tokenizer would choose.
    for ids in (tokenizer(text)["input_ids"], [token for letter in text for token in tokenizer(letter)["input_ids"]]):
        counts = [tokenizer.decode(ids[:end]).count(marker) for end in range(len(ids) + 1)]
        edit = AddDirection(torch.ones(model.config.hidden_size), layer=0, at=Marker(marker))
        found = preview(model, ids, edit)
        assert found.edited == [at for at in range(len(ids)) if counts[at + 1] > counts[at]]
        assert "".join(found.tokens) == text


@pytest.mark.parametrize(("at", "first", "second"), [(Prompt(), 1, 1), (From(-1), 1, 1), (Generated(), 0, 1)])
def test_which_reply_tokens_a_selector_can_move(llama, at, first, second):
    clean, edited = score(llama, ["abc", Request("abc", AddDirection(V, layer=1, at=at))], [5, [5, 6]]).logprobs
    (differ if first else close)(edited[0], clean[0])
    (differ if second else close)(edited[1] - edited[0], clean[1] - clean[0])


def test_steering_the_reply_moves_its_first_token(llama):
    push = llama._module.lm_head.weight[7].detach()
    edits = [AddDirection(push, layer=-1, strength=9, scale="residual", at=at) for at in (From(-1), Generated())]
    requests = ["abc", *(Request("abc", edit) for edit in edits)]
    clean, whole, later = generate(llama, requests, max_new_tokens=3).tokens
    assert clean[0] != 7 and whole == [7, 7, 7] and later == [clean[0], 7, 7]


@pytest.fixture(scope="module")
def with_start_token():
    """A model whose tokenizer adds a start token, and marks spaces as SentencePiece does."""
    words = ["<unk>", "<s>", "▁user", "▁assistant", "▁hello", "▁yes", "▁no", "s"]
    backend = Tokenizer(models.Unigram([(word, -1.0) for word in words], 0))
    backend.pre_tokenizer, backend.decoder = pre_tokenizers.Metaspace(), decoders.Metaspace()
    backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>", eos_token="<unk>")
    tokenizer.chat_template = (
        "<s>{% for m in messages %} {{ m.role }} {{ m.content }}{% endfor %}"
        "{% if add_generation_prompt %} assistant{% endif %}"
    )
    return load_model(random_module(), tokenizer=tokenizer)


def test_there_is_one_start_token_however_a_prompt_is_given(with_start_token):
    chat = [{"role": "user", "content": "hello"}]
    ids = with_start_token.tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    empty_reply = [*chat, {"role": "assistant", "content": ""}]
    prompts = [chat, empty_reply, "<s> user hello assistant", "user hello assistant", ids, torch.tensor(ids)]
    scores = score(with_start_token, prompts, [" yes", " no hello"])
    assert scores.ids == [[1, 2, 4, 3]] * len(prompts) == [ids] * len(prompts)
    assert scores.choice_ids[0] == ((5,), (6, 4))
    assert preview(with_start_token, chat, AddDirection(V, layer=0, at=Marker("hello"))).edited == [2]


def test_a_choice_is_tokenised_as_it_follows_the_prompt(with_start_token):
    assert score(with_start_token, ["hello"], ["s"]).choice_ids == [((7,),)]


def test_a_preview_keeps_text_as_text(tiny):
    found = preview(tiny, Request("<b>[red]\x1b[2J here", AddDirection(V, layer=0, at=Span("here"))))
    assert repr(found) == r"<b>[red]\x1b[2J⟦ here⟧"
    assert "&lt;b&gt;" in found._repr_html_() and "<mark> here</mark>" in found._repr_html_()
    console = Console(file=io.StringIO())
    console.print(found)
    assert console.file.getvalue().strip() == repr(found)
