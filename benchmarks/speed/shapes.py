"""Random models with the shapes of well-known ones. Speed does not depend on the weights, so nothing is downloaded."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple


class Shape(NamedTuple):
    family: str
    depth: int
    width: int
    mlp: int
    heads: int
    key_heads: int
    vocabulary: int
    tied: bool = True


SHAPES = {
    "tiny": Shape("llama", 4, 32, 64, 4, 2, 2048),
    "smollm2-135m": Shape("llama", 30, 576, 1536, 9, 3, 49_152),
    "smollm2-360m": Shape("llama", 32, 960, 2560, 15, 5, 49_152),
    "smollm2-1.7b": Shape("llama", 24, 2048, 8192, 32, 32, 49_152),
    "qwen2.5-0.5b": Shape("qwen2", 24, 896, 4864, 14, 2, 151_936),
    "qwen2.5-3b": Shape("qwen2", 36, 2048, 11_008, 16, 2, 151_936),
    "qwen2.5-7b": Shape("qwen2", 28, 3584, 18_944, 28, 4, 152_064, tied=False),
    "llama-3.1-8b": Shape("llama", 32, 4096, 14_336, 32, 8, 128_256, tied=False),
}
_START, _END = "<|im_start|>", "<|im_end|>"
_CHAT = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def learnt_tokenizer(texts: Iterable[str]) -> Any:
    """Byte-level, with a token for each word of these texts, so that prompts have about their usual length."""
    from tokenizers import ByteLevelBPETokenizer
    from transformers import PreTrainedTokenizerFast

    learner = ByteLevelBPETokenizer()
    learner.train_from_iterator(
        ["system\nuser\nassistant", *texts],
        vocab_size=min(shape.vocabulary for shape in SHAPES.values()),
        min_frequency=1,
        show_progress=False,
        special_tokens=[_START, _END],
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=learner._tokenizer, eos_token=_END, pad_token=_END, chat_template=_CHAT
    )


def random_model(name: str, tokenizer: Any, device: Any, dtype: Any) -> Any:
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM

    shape = SHAPES[name]
    config = AutoConfig.for_model(
        shape.family,
        num_hidden_layers=shape.depth,
        hidden_size=shape.width,
        intermediate_size=shape.mlp,
        num_attention_heads=shape.heads,
        num_key_value_heads=shape.key_heads,
        vocab_size=shape.vocabulary,
        tie_word_embeddings=shape.tied,
        max_position_embeddings=8192,
        # Smaller weights would make attention so even that a wrong mask or position could still match.
        initializer_range=shape.width**-0.5,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
    )
    with torch.random.fork_rng(), torch.device(device):
        torch.manual_seed(0)
        return AutoModelForCausalLM.from_config(config, dtype=dtype)
