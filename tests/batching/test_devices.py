import pickle
import socket
import subprocess
import sys
from functools import cache, partial

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from jaxaft import batching, core
from jaxaft.batching import compiling, exchange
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


def test_plain_data_pass_between_processes_whole():
    sent = {"rows": [np.eye(2, dtype=bool), np.zeros((0, 3))], "none": None, "n": 3, "text": "σ"}
    received = exchange.unpack(exchange.pack(sent))
    assert jax.tree.structure(received) == jax.tree.structure(sent)
    jax.tree.map(partial(assert_array_equal, strict=True), received, sent)


def test_a_pickle_from_another_process_is_not_opened():
    with pytest.raises(ValueError, match="allow_pickle"):
        exchange.unpack(exchange.pack([np.array([print])]))


def test_an_option_that_a_later_compiler_lacks_is_left_out(monkeypatch):
    monkeypatch.setattr(compiling, "_NEWEST_TRIED", (0,))
    monkeypatch.setitem(compiling.QUICK_COMPILE, "xla_cpu_no_such_option", True)
    assert batching.one_off(lambda x: x + 1)(1) == 2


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
