import os

import numpy as np
import pytest

os.environ["MNISTTRAIN_OFFLINE"] = "1"


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="session")
def small():
    """Keywords for a run that takes milliseconds, on 4×4 images whose class is their bright row."""
    random = np.random.default_rng(0)
    labels = random.integers(0, 4, 120)
    images = random.integers(0, 100, (120, 4, 4), np.uint8)
    images[np.arange(120), labels] += 150
    data = {"data": (images[:100], labels[:100]), "test_data": (images[100:], labels[100:])}
    return data | {"hidden": [8], "batch_size": 16, "epochs": 3, "lr": 0.2}


@pytest.fixture
def works(small):
    """Holds a kernel to checking, benching and training as `naive` does. Returns its run."""
    import mnisttrain as mt

    def run(function, **flags):
        verdict = mt.check(function, shapes="5x7x9,17x3x4:TN,3x18x5:NT", **flags)
        assert verdict.passed, verdict
        assert mt.bench([function], shapes="5x7x9", budget=0.01, **flags).rows[0]["seconds"] > 0
        trained = mt.train(function, **small, **flags)
        expected = mt.train("naive", **small).history[-1]["test_loss"]
        assert trained.history[-1]["test_loss"] == pytest.approx(
            expected, rel=0.02 if flags else 1e-3
        )
        return trained

    return run
