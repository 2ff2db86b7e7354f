import pickle
import socket
import subprocess
import sys
from functools import cache
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from jaxaft import batching, core
from jaxaft.batching import layout
from tests.batching import several_devices
from tests.samples import arrays

on_one_device = cache(several_devices.results)


@pytest.mark.parametrize("kind", ["devices", "processes"])
def test_two_of_either_give_the_result_of_one(kind, tmp_path):
    places = [[]]
    if kind == "processes":
        with socket.create_server(("127.0.0.1", 0)) as free:
            places = [[f"127.0.0.1:{free.getsockname()[1]}", index] for index in "01"]
    paths = [tmp_path / str(index) for index in range(len(places))]
    runs = [
        subprocess.Popen([sys.executable, several_devices.__file__, path, *place])
        for path, place in zip(paths, places, strict=True)
    ]
    try:
        expected = on_one_device()
        assert [run.wait(300) for run in runs] == [0] * len(runs)
    finally:
        for run in runs:
            run.kill()
    for path in paths:
        for actual, wanted in zip(pickle.loads(path.read_bytes()), expected, strict=True):
            assert_frame_equal(actual, wanted, check_exact=True)


def test_an_accelerators_tiles_follow_its_memory(monkeypatch):
    def tile(gigabytes):
        device = SimpleNamespace(memory_stats=lambda: {"bytes_limit": gigabytes * 2**30})
        monkeypatch.setattr(jax, "local_devices", lambda: [device])
        return batching.choose_layout(2**20).tile

    monkeypatch.setattr(layout, "is_accelerated", lambda: True)
    assert (tile(8), tile(64)) == (64, 512)


def test_no_matrix_product_leaves_its_precision_to_the_device():
    x, time, event = (part.astype(np.float32) for part in arrays())

    def everything(weights):
        y = core.right_censored(time, event)
        fit = core.fit(x, y, weights=weights, x_scale=x[:, :2], ridge=0.1)
        wide = core.least_squares(np.tile(x, 4), time, weights=weights)
        path = core.elastic_net_path(x, y, np.ones(1), weights=weights)
        return core.loglik(fit.params, x, y, x_scale=x[:, :2]) + wide.rss + path.loglik[0]

    text = jax.jit(jax.grad(everything)).lower(time).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert len(products) > 10
    assert all("[HIGHEST, HIGHEST]" in line for line in products)
