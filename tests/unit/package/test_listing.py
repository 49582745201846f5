"""`hil inspect` and `hil pack`."""

import json
import shlex
from dataclasses import replace

import pytest
import yaml
from typer.testing import CliRunner

from harness.boards.ports import load_spec
from harness.cli.app import app
from harness.compiler.repacking import repack
from harness.errors import InputError
from harness.inputs.several import random_for
from harness.jobs.build import build_job, descriptors_of, refused_job
from harness.jobs.raw import write_jobs
from harness.jobs.spec import LayerSpec
from harness.npu.descriptor import FIELDS, Opcode
from harness.package.listing import GROUPS, package_listing, read_listing
from harness.package.origin import compiler_of
from harness.package.store import load_package, write_package
from harness.reference.check import check_reference
from harness.workloads.catalog import load_workloads
from harness.workloads.models.packages import obtain_package
from testkit.benches import DIGITS
from testkit.data import public_data, public_model

pytestmark = pytest.mark.slow


def hil(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def digits(tmp_path):
    write_package(obtain_package(DIGITS, "tight", "zicbom"), tmp_path / "digits")
    return tmp_path / "digits"


def packed(target, folder, old="", new="", *options):
    listing = hil("inspect", target)
    assert old in listing
    (folder / "listing.yaml").write_text(listing.replace(old, new, 1))
    hil("pack", target, folder / "listing.yaml", "--output-dir", folder / "edited", *options)
    return obtain_package(folder / "edited")  # which holds the C plan to the other files


def test_a_listing_shows_every_field():
    assert sorted(["opcode", *(name for names in GROUPS.values() for name in names)]) == sorted(FIELDS)


@pytest.mark.parametrize("staged", [False, True])
def test_an_unchanged_listing_gives_the_same_package(digits, tmp_path, staged):
    target = public_model("microwakeword_vad") if staged else digits
    original, again = obtain_package(target), packed(target, tmp_path)
    assert again.is_staged == staged
    assert (compiler_of(original), compiler_of(again)) == (None, "npu-hil, edited")
    assert json.dumps(again.manifest).replace('"edited": true, ', "") == json.dumps(
        original.manifest, sort_keys=True
    )


def test_another_tile_reaches_the_plan_and_the_report(digits, tmp_path):
    before, after = (
        load_package(digits),
        packed(digits, tmp_path, "tile_h: 1, tile_w: 8", "tile_h: 1, tile_w: 2"),
    )
    assert after.descriptors == (replace(before.descriptors[0], tile_w=2), *before.descriptors[1:])
    assert "cbo.clean" in after.source
    old, new = before.manifest["report"], after.manifest["report"]
    assert new["operators"][0]["tile"]["tile_w"] == 2
    slower = new["operators"][0]["estimated_cycles"] - old["operators"][0]["estimated_cycles"]
    assert new["totals"]["estimated_cycles"] - old["totals"]["estimated_cycles"] >= slower > 0


def test_a_package_of_retrosocs_compiler(tmp_path):
    target = public_data("upstream-package/kws")
    assert "# from operator 1, DEPTHWISE_CONV_2D" in hil("inspect", target)
    with pytest.raises(InputError, match="give --cache"):
        packed(target, tmp_path)
    package = packed(target, tmp_path, "tile_h: 2, tile_w: 4", "tile_h: 8, tile_w: 1", "--cache", "thead")
    assert package.descriptors[0].tile_h == 8
    assert compiler_of(package) == "npu-p5/1.0.1, edited"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("tile_w: 8", "tile_w: 9", "descriptor 0: the NPU would refuse it: tile"),
        ("tile_w: 8", "tile_w: 256", "does not fit its 8 bits"),
        ("tile_w: 8", "tile_w: yes", "must be a whole number"),
        ("tile_w: 8", "tilew: 4", "did you mean 'tile_w'"),
        ("tiling:", "tile:", "unknown key 'tile'"),
        ("opcode: CONV2D", "opcode: conv", "did you mean 'CONV2D'"),
        ("weight_base: 0x0", "weight_base: 0x100000", "past the end of weights.bin"),
        ("opcode: CONV2D", "opcode: CONV2D\n  second_input: {input1_base: 64}", "would refuse"),
        ("index: 1", "index: 0", "appears twice"),
        ("index: 1", "index: 99", "needs an index from 0 to 7"),
        ('package: "', 'package: "0', "lists another package"),
        ("version: 1", "version: 2", "newer"),
    ],
)
def test_a_bad_edit_is_refused_and_writes_nothing(digits, tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        packed(digits, tmp_path, old, new)
    assert not (tmp_path / "edited").exists()


def test_what_a_listing_leaves_out_stays_and_names_stay_comments(digits, tmp_path):
    package = load_package(digits)
    package = replace(package, layer_names=("a\nb: [\u2028c\x1b",) * len(package.descriptors))
    listing = yaml.safe_load("\n".join(package_listing(package, [0] * len(package.descriptors))))
    listing["descriptors"] = [{"index": "2", "activation": {"act_max": "0x5"}}]
    (tmp_path / "short.yaml").write_text(yaml.safe_dump(listing))
    edited = repack(package, read_listing(tmp_path / "short.yaml", package), "none").descriptors
    assert [new.act_max for old, new in zip(package.descriptors, edited, strict=True) if old != new] == [5]


def test_jobs_are_listed_with_their_faults(tmp_path):
    spec = load_spec({})
    job = build_job("pool: #1", [LayerSpec(Opcode.MAX_POOL, h=4, w=4, kh=2, kw=2)], spec)
    write_jobs(tmp_path / "jobs.jsonl", [job, refused_job(spec)])
    text = hil("inspect", tmp_path / "jobs.jsonl")
    first, _ = yaml.safe_load(text)["jobs"]
    assert first["name"] == "pool: #1"
    assert first["descriptors"][0]["output"]["output_base"] == descriptors_of(job)[0].output_base
    assert f"{job.job_base:#010x} to {job.job_base + 128:#010x}" in text
    assert text.count("the NPU must refuse this with DESCRIPTOR") == 1


def compiled(folder, command, **keys):
    entry = {"name": "w", "model": "builtin:digits", "compile": command, **keys}
    (folder / "workloads.yaml").write_text(yaml.safe_dump({"workloads": [entry]}))
    return load_workloads(folder / "workloads.yaml")[0].locate_models("zicbom")


def test_a_compile_command_runs_once_and_its_model_is_the_reference(digits, tmp_path):
    command = f'echo "$HIL_DATA_CACHE $HIL_MODEL" >> log; cp {shlex.quote(digits.name)}/* "$HIL_PACKAGE"'
    target, reference = compiled(tmp_path, command)
    assert compiled(tmp_path, command) == (target, DIGITS) == (target, reference)
    assert (tmp_path / "log").read_text() == f"zicbom {DIGITS}\n"
    assert compiler_of(load_package(target)) == f"{command} (npu-hil)"


@pytest.mark.parametrize(
    ("command", "keys", "message"),
    [
        ("echo no such operator >&2; exit 4", {}, "workload 'w': .* status 4: no such operator"),
        ("true", {}, "wrote no npu.json"),
        ('cp digits/npu.json "$HIL_PACKAGE"', {}, r"refused: \$HIL_PACKAGE/descriptors.bin: missing"),
        ("sleep 60", {"compile_timeout": 0.05}, "did not end within 0.05 s"),
        ("true", {"arena": "tight"}, "'arena' cannot be used with 'compile'"),
        ("true", {"model": "digits", "random": 1}, "must be a model and not a package"),
    ],
)
def test_a_compile_command_that_gives_no_package(digits, tmp_path, command, keys, message):
    with pytest.raises(InputError, match=message):
        compiled(tmp_path, command, **keys)


def test_a_compiler_that_gets_a_layer_wrong_is_found_out(digits, tmp_path):
    packed(digits, tmp_path, "act_max: 127", "act_max: -100")
    target, reference = compiled(tmp_path, 'cp edited/* "$HIL_PACKAGE"')
    package = obtain_package(target, reference=reference)
    (finding,) = check_reference(package, random_for(package.inputs, 1, 0, "")).findings
    assert "does not compute digits.tflite" in finding.summary
