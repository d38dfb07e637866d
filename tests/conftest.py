import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

import shardviz as sv

sv.simulate_devices(8)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        try:
            jax.devices("gpu")
        except RuntimeError:
            pytest.skip("JAX finds no GPU")


@pytest.fixture(scope="session")
def corpus():
    if not os.environ.get("SHARDVIZ_CORPUS"):
        pytest.skip("SHARDVIZ_CORPUS does not name a folder of public test files")
    return Path(os.environ["SHARDVIZ_CORPUS"])
