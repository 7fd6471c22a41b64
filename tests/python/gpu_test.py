"""These need PyTorch, and most of them a GPU, Triton, CuPy and Numba's CUDA target."""

import os

import mnisttrain as mt
import numpy as np
import pytest

REQUIRED = os.environ.get("MNISTTRAIN_REQUIRE_GPU") == "1"
need = __import__ if REQUIRED else pytest.importorskip
torch = need("torch")
gpu = pytest.mark.skipif(not REQUIRED and not torch.cuda.is_available(), reason="no GPU")


def on_gpu(function, **options):
    return mt.kernel(function, arrays="torch", device="cuda", **options)


def recorded(run):
    return not run.events[0]["no_graph"]


def test_pytorch_on_a_cpu_and_its_models(works, small):
    run = works(mt.kernel(lambda a, b: torch.einsum("ik,kj->ij", a, b), arrays="torch"))
    model = torch.nn.Sequential(torch.nn.Linear(16, 8), torch.nn.ReLU(), torch.nn.Linear(8, 4))
    model.load_state_dict(run.model.state_dict())
    torch.save(model.state_dict(), "model.pt")
    images = torch.tensor(small["test_data"][0]).flatten(1)
    assert mt.load("model.pt").predict(images).tolist() == model(images / 255).argmax(1).tolist()


@gpu
def test_pytorch_is_recorded_unless_it_waits(works):
    assert recorded(works(on_gpu(torch.matmul)))
    assert not recorded(works(on_gpu(lambda a, b: a @ b + 0 * a[0, 0].item())))


@gpu
def test_work_on_another_stream_is_waited_for():
    side = torch.cuda.Stream()

    def elsewhere(a, b, c):
        with torch.cuda.stream(side):
            c.copy_(a @ b)

    row = mt.bench([on_gpu(elsewhere)], shapes="1024x1024x1024").rows[0]
    assert row["event"] == "gemm" and row["no_graph"], row


@gpu
def test_cupy(works):
    need("cupy")
    assert recorded(works(mt.kernel(lambda a, b: (a[:, :, None] * b).sum(1), arrays="cupy")))
    works(mt.kernel(lambda a, b: a @ b, arrays="cupy"))


@gpu
@pytest.mark.parametrize("x_rows", [True, False])
def test_numba(works, x_rows):
    need("numba.cuda")
    from numba import cuda

    @cuda.jit
    def cell(a, b, c):
        x, y = cuda.grid(2)
        i, j = (x, y) if x_rows else (y, x)
        if i < c.shape[0] and j < c.shape[1]:
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[k, j]
            c[i, j] = total

    assert recorded(works(cell))


@gpu
def test_triton(works):
    from triton_kernels_for_tests import by_cells, by_tiles

    assert recorded(works(on_gpu(by_cells, pad="pow2")))
    assert mt.check(on_gpu(by_tiles, pad=16), shapes="32x48x64").diagnosis == "low_precision"
    assert recorded(works(on_gpu(by_tiles, pad=16), precision="tf32"))


@gpu
def test_matmul_and_a_sweep_after_cuda_has_started(small):
    a = torch.randint(-4, 5, (33, 20), device="cuda").float()
    assert torch.equal(mt.matmul(a, a.T, gemm="cuda_tiled"), a @ a.T)
    assert np.array_equal(mt.matmul(a.cpu(), a.cpu().T, gemm="cuda_tiled"), (a @ a.T).cpu())
    rows = mt.sweep(["cuda_tiled"], **small, repeats=1).rows
    assert [row["gemm"] for row in rows if row["event"] == "run"] == ["cuda_tiled"]
