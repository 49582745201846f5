import os
import shutil

import pytest

from harness.boards.ports import load_spec
from harness.errors import BenchError
from harness.toolchain.build import built_source_id
from harness.toolchain.firmware import build_module, build_runner, port_warnings, runner_recipe
from harness.toolchain.gcc import BuildError, find_gcc

SPEC = load_spec({})
DIVIDES = b"""#include <hil/module.h>
hil_reply_t hil_module_main(const uint32_t a[HIL_MODULE_ARGUMENTS])
{
    return (hil_reply_t){0, (uint32_t)(((uint64_t)a[0] << 32) / a[1])};
}
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HIL_CACHE", str(tmp_path / "cache"))


def test_an_image_is_built_once_and_again_for_other_sources_flags_or_compiler(tmp_path, monkeypatch):
    first = build_module(SPEC, {"main.c": DIVIDES})
    again = build_module(SPEC, {"main.c": DIVIDES})
    assert (first.fresh, again.fresh, again.segments) == (True, False, first.segments)
    others = [
        build_module(SPEC, {"main.c": DIVIDES + b"\n"}),
        build_module(SPEC, {"main.c": DIVIDES}, ["-Os"]),
    ]
    wrapper = tmp_path / "other-gcc"
    wrapper.write_text(f'#!/bin/sh\nexec {find_gcc().path} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("HIL_CC", str(wrapper))
    others.append(build_module(SPEC, {"main.c": DIVIDES}))
    assert len({image.id for image in [first, *others]}) == 4
    assert first.segments[0][1].startswith(first.id.encode())


@pytest.mark.parametrize("damage", [lambda data: data[:100], lambda data: data[:200] + b"?" + data[201:]])
def test_a_corrupt_cache_entry_is_built_anew(damage):
    good = build_module(SPEC, {"main.c": DIVIDES})
    good.path.write_bytes(damage(good.path.read_bytes()))
    mended = build_module(SPEC, {"main.c": DIVIDES})
    assert mended.fresh and mended.segments == good.segments


def test_a_warning_stops_the_build_and_leaves_nothing(tmp_path):
    with pytest.raises(BuildError, match="unused"):
        build_module(SPEC, {"main.c": DIVIDES + b"static int unused;"})
    assert not list((tmp_path / "cache" / "images").iterdir())


@pytest.mark.slow
def test_the_runner_leaves_the_lowest_16_mib_free_and_waits_from_sram():
    runner = build_runner(SPEC)
    assert min(address for address, _ in runner.segments) >= 0x3900_0000
    assert SPEC.memories["sram"].span.contains(runner.symbols["hil_poll"])
    assert runner.locate(runner.address("hil_poll") + 6) == "hil_poll+0x6"


def test_a_missing_compiler_gets_the_install_command(tmp_path, monkeypatch):
    (tmp_path / "apt-get").symlink_to(shutil.which("true"))
    monkeypatch.setenv("PATH", os.fspath(tmp_path))
    monkeypatch.delenv("HIL_CC", raising=False)
    with pytest.raises(BenchError, match=r"toolchain: .*sudo apt-get install gcc-riscv64-unknown-elf"):
        find_gcc()


@pytest.mark.slow
def test_a_gcc_that_knows_no_z_extension_builds_the_same_runner(tmp_path, monkeypatch):
    spec = load_spec({"cache": "zicbom"})
    expected = build_runner(spec)
    gcc_10 = tmp_path / "gcc-10"  # ours, with that version's refusal and its edition of the ISA
    gcc_10.write_text(
        "#!/bin/sh\n"
        "for a; do case $a in -march=*_z*) echo \"unsupported ISA subset 'z'\" >&2; exit 1; esac; done\n"
        f'exec {find_gcc().path} -misa-spec=2.2 "$@"\n'
    )
    gcc_10.chmod(0o755)
    monkeypatch.setenv("HIL_CC", str(gcc_10))
    built = build_runner(spec)
    assert [
        (address, data.replace(built.id.encode(), expected.id.encode())) for address, data in built.segments
    ] == list(expected.segments)
    with pytest.raises(BuildError, match="unsupported ISA subset"):
        build_runner(load_spec({"march": "rv32imac_zbb"}))


@pytest.fixture
def port(tmp_path):
    return shutil.copytree(SPEC.port, tmp_path / "my boards" / "port")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "line", "content"),
    [
        ("port.c", '#include "{path}"', "#define N {}"),
        ("port.c", '#include "../shared.txt"', "#define N {}"),
        ("link.ld", 'INCLUDE "{path}"', "n = {};"),
    ],
)
def test_what_a_port_reads_outside_its_folder_counts(port, file, line, content):
    shared, spec = port.parent / "shared.txt", load_spec({"port": port})
    (port / file).write_text(f"{(port / file).read_text()}\n{line.format(path=shared)}\n")
    shared.write_text(content.format(1))
    first, flashed = build_runner(spec), built_source_id(runner_recipe(spec))
    assert any(flashed.encode() in data for _, data in first.segments)
    assert not build_runner(spec).fresh
    shared.write_text(content.format(2))
    assert build_runner(spec).id != first.id
    assert built_source_id(runner_recipe(spec)) != flashed


@pytest.mark.slow
def test_sources_of_a_port_that_are_not_built_are_named(port):
    spec = load_spec({"port": port})
    assert port_warnings(spec) == port_warnings(SPEC) == []
    (port / "drivers").mkdir()
    for name in ("clock.s", "pll.cpp", "drivers/sdram.c", "drivers/included.c", "notes.txt"):
        (port / name).touch()
    (port / "more.c").write_text('#include "drivers/included.c"\n')
    build_runner(spec)
    assert ": clock.s, pll.cpp, drivers/sdram.c;" in port_warnings(spec)[0]
