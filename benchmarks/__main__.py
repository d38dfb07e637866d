"""Measures every target: `python -m benchmarks [GROUP ...]`. The groups are listed below.

Run it on an idle machine. It exits with 1 if a target is missed.
"""

import gc
import importlib
import os
import sys

# Before JAX is imported: its own compiles of the workload log a warning for each layer.
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"

import jax

import shardviz as sv

sv.simulate_devices(8)
print(f"jax {jax.__version__}, {os.cpu_count()} cores")
missed = False
for name in sys.argv[1:] or [
    "loading",
    "analysis",
    "explorer",
    "memory",
    "timing",
    "costs",
    "kernels",
    "runs",
    "estimates",
    "verdicts",
    "peaks",
    "search",
    "dry_run",
    "profiles",
    "diagnosis",
    "patches",
]:
    # Otherwise one group would pay for freeing the reports of the group before it.
    gc.collect()
    for figure in importlib.import_module(f"benchmarks.{name}").figures():
        print(figure, flush=True)
        missed |= not figure.holds
sys.exit(missed)
