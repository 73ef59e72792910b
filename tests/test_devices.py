"""Where tensors lie, tested without a GPU, and what the caller's own torch settings do."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from planted import planted_counts, select
from pretend_gpu import GPU, PretendGpu

import genepanel
from genepanel import compute
from genepanel.errors import GenepanelError
from genepanel.messages import no_progress
from genepanel.options import SelectOptions
from genepanel.selection.registry import METHODS
from genepanel.study.opening import open_study
from genepanel.study.study import start_job

pytestmark = pytest.mark.filterwarnings("ignore::genepanel.errors.GenepanelWarning")


@pytest.fixture(autouse=True)
def _forget_devices():
    compute.resolve_device.cache_clear()
    yield
    compute.resolve_device.cache_clear()


@pytest.fixture
def gpu(monkeypatch):
    stream = torch.Generator
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch, "Generator", lambda device: stream())
    with PretendGpu() as mode:
        yield mode


@pytest.mark.parametrize(
    "mistake",
    [lambda x: x.double(), lambda x: x + torch.ones(2), torch.linalg.eigh, lambda x: x.numpy()],
    ids=["float64", "a mix", "a factorisation", "numpy"],
)
def test_the_pretend_gpu_refuses_what_a_real_one_does(gpu, mistake):
    with pytest.raises(AssertionError):
        mistake(torch.eye(2).to(GPU))


@pytest.mark.parametrize("options", [{"labels": "cell_type", "include": ["gene0"], "focus": ["gene20"]}, {}])
def test_the_default_command_runs_on_apples_gpu(gpu, options):
    adata = planted_counts(cells=320, genes=30, donors=0)
    run = genepanel.select(adata, 4, trials=1, device="mps", out="run", **options)
    assert (run.report.device, gpu.products > 50) == ("mps", True)
    assert run.panel == select(adata, k=4, device="cpu", **options).panel
    assert np.isfinite(genepanel.impute("run", adata[:, run.panel].copy(), device="mps").X).all()


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"bernoulli-rae", "gaussian-rae", "aefs"}))
def test_other_methods_run_on_it(gpu, method):
    """The three that descend are tested on torch's meta device, as the stand-in cannot follow gradients."""
    adata = planted_counts(cells=60, genes=14, donors=0)
    assert len(select(adata, k=3, method=method, labels="cell_type", device="mps").panel) == 3


def test_auto_distrusts_a_gpu_that_fails_its_first_operation(monkeypatch):
    def no_kernel(*shape, device):
        raise RuntimeError("CUDA error: no kernel image is available\nmore")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", no_kernel)
    assert compute.resolve_device("auto").type == "cpu"
    with pytest.raises(GenepanelError, match=r"test operation \(CUDA error: no kernel image is available\)"):
        compute.resolve_device("cuda")


def test_a_worker_chooses_its_own_device(monkeypatch, reference):
    options = SelectOptions(k=3, labels="cell_type")
    with monkeypatch.context() as client:
        client.setattr(compute, "_why_unusable", lambda name: None)
        with start_job(options, no_progress) as job:
            study = open_study([reference], options, {}, job)
        assert study.space(0).device.type == "cuda"
        sent = copy.deepcopy(study)
    compute.resolve_device.cache_clear()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert sent.space(0).problem(3, 1).inputs.is_cpu


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="needs torch 2.9")
def test_a_callers_precision_is_overruled_and_given_back(request):
    matmul = torch.backends.cuda.matmul
    request.addfinalizer(partial(setattr, matmul, "fp32_precision", matmul.fp32_precision))
    matmul.fp32_precision = "tf32"
    seen = set()
    select(planted_counts(), k=3, progress=lambda *_: seen.add(matmul.fp32_precision))
    assert (seen, matmul.fp32_precision) == ({"ieee"}, "tf32")


def test_folds_side_by_side_give_what_they_give_in_turn():
    one, two = (
        genepanel.select(planted_counts(), 4, labels="cell_type", trials=3, threads=n, device="cpu") for n in (1, 2)
    )
    assert one.report.folds.panels == two.report.folds.panels
    assert one.table.equals(two.table)
