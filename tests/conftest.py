"""Models that any test may use. They are shared, so a test must leave them as it found them."""

import pytest

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")


def _on_the_cpu(name):
    from interventions import load_model

    return load_model(name, device="cpu")


@pytest.fixture(scope="session")
def smol():
    return _on_the_cpu(SMOL)


@pytest.fixture(scope="session")
def gpt2():
    return _on_the_cpu("openai-community/gpt2")


@pytest.fixture(scope="session")
def tiny_folder(tmp_path_factory):
    """A seeded random Llama of 4 blocks and width 32, with SmolLM2's tokenizer and chat template."""
    import torch
    from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM

    tokenizer = AutoTokenizer.from_pretrained(SMOL)
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=4,
        num_attention_heads=4,
        num_key_value_heads=2,
        max_position_embeddings=2048,
        # At the usual 0.02, attention is so even that a wrong mask or position would hardly show.
        initializer_range=0.2,
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        pad_token_id=tokenizer.pad_token_id,
    )
    folder = tmp_path_factory.mktemp("tiny-llama")
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        LlamaForCausalLM(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def tiny(tiny_folder):
    return _on_the_cpu(tiny_folder)
