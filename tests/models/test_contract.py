import pytest
import torch

from geombench.models.checks import CHECKS, Subject
from geombench.models.registry import builtin_models

MODELS = builtin_models()
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("check", CHECKS, ids=lambda check: check.__name__)
@pytest.mark.parametrize("name", MODELS)
def test_builtin_model_keeps_the_contract(name, check, device):
    check(Subject(MODELS[name], {}, torch.device(device)))


@pytest.mark.parametrize("name", MODELS)
def test_builtin_model_is_cited_and_searchable(name):
    assert MODELS[name].citation
    assert MODELS[name].search_space
