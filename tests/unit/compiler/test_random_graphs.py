"""Every layer of seeded random graphs equals TensorFlow Lite Micro's."""

import pytest

from harness.compiler.options import CompileOptions
from harness.compiler.pipeline import compile_model
from tests.unit.compiler.random_graphs import random_branching_graph, random_graph
from tests.unit.compiler.reference import first_difference, random_inputs, right_on_the_measured_rtl
from tests.unit.compiler.test_staged import exact

GRAPHS = 60


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first_seed", "options"),
    [(0, CompileOptions()), (1000, CompileOptions(arena="separate")), (2000, CompileOptions(upstream=True))],
)
def test_random_graphs_equal_the_runtime(first_seed, options, tmp_path):
    for seed in range(first_seed, first_seed + GRAPHS):
        path = random_graph(seed).save(tmp_path)
        package = compile_model(path, options)
        assert first_difference(path, package, random_inputs(package, 2, seed)) is None, f"seed {seed}"
        assert options.upstream or not package.warnings, f"seed {seed}"
        if options.arena == "separate":
            assert package.keeps_every_layer, f"seed {seed}"
            assert all(right_on_the_measured_rtl(package, random_inputs(package, 1, seed))), f"seed {seed}"


@pytest.mark.slow
def test_random_graphs_with_branches_and_steps_on_the_cpu_equal_the_runtime(tmp_path):
    for seed in range(GRAPHS // 2):
        exact(random_branching_graph(seed).save(tmp_path, f"{seed}.tflite"), steps=1)
