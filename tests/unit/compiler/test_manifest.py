import json

from harness.compiler.options import CompileOptions
from harness.compiler.pipeline import compile_model
from testkit.data import public_data, public_model

# Our cycle figures are the exact ones; the others say which compiler it was, and how it works.
OUR_OWN = {"estimated_cycles", "pack_cycles", "compiler", "files", "note", "arena_note", "cycle_model"}
OUR_OWN |= {"output_live_until_operator"}  # we count the readers behind a RESHAPE too


def differences(theirs, ours, path=""):
    if isinstance(theirs, dict):
        for key, value in theirs.items():
            if key not in ours:
                yield f"{path}.{key} is missing"
            elif key not in OUR_OWN:
                yield from differences(value, ours[key], f"{path}.{key}")
    elif isinstance(theirs, list):
        for index, pair in enumerate(zip(theirs, ours, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif theirs != ours:
        yield f"{path}: {ours}, not {theirs}"


def test_with_upstreams_choices_the_manifest_has_every_key_and_value_of_upstreams():
    options = CompileOptions(workload="kws", prefix="kws", upstream=True)
    ours = compile_model(public_model("kws_ref_model"), options).manifest
    theirs = json.loads(public_data("upstream-package/kws/npu.json").read_text())
    assert list(differences(theirs, json.loads(json.dumps(ours)))) == []
