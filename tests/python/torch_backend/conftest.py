import pytest

pytest.importorskip("torch", reason="these tests need torch")


@pytest.fixture(autouse=True)
def same_random_numbers():
    import torch

    torch.manual_seed(0)


@pytest.fixture(scope="session")
def warm_dynamo():
    """Its first graph takes a second or two, which forked tests then need not repeat."""
    import torch

    torch.compile(lambda x: x.sum(), backend="aot_eager", dynamic=True)(torch.ones(2))


@pytest.fixture(scope="session")
def warm_export():
    """Imports what each forked test would otherwise import again."""
    import torch
    from transformers import AutoTokenizer, BertModel, GPT2Model, LlamaModel  # noqa: F401

    torch.export.export(torch.nn.ReLU(), (torch.ones(2),)).run_decompositions()
