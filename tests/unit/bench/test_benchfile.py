import pytest

from harness.bench.access import open_board
from harness.bench.benchfile import BUILT_IN, read_bench_file
from harness.errors import InputError
from harness.folders import SUITE
from testkit.benches import virtual_target, write_bench
from testkit.data import ROOT

SHIPPED = BUILT_IN.read_text()


def edited(tmp_path, old, new):
    assert old in SHIPPED
    path = tmp_path / "bench.yaml"
    path.write_text(SHIPPED.replace(old, new))
    return path


def test_the_checkout_has_the_shipped_bench():
    assert (ROOT / "boards.yaml").read_text() == (SUITE / "boards.yaml").read_text()


@pytest.mark.parametrize(
    ("stated", "own", "model", "sdram"),
    [
        ({}, {}, "lp-1", 0),
        ({"cpu_model": "Hazard3"}, {}, "hazard3", 0),
        ({"cpu_model": "hazard3", "cpu_wait_states": {"sdram": 9}}, {}, "hazard3", 9),
        ({"cpu_model": None, "cpu_wait_states": {"sdram": 9}}, {}, "hazard3", 9),
        ({"cpu_model": "hazard3", "cpu_wait_states": {"sdram": 9}}, {"cpu_model": "LP-1"}, "lp-1", 0),
        ({}, {"cpu_wait_states": {"sdram": 4}}, "hazard3", 4),
    ],
)
def test_a_virtual_core_is_the_stated_one_unless_it_has_keys_of_its_own(tmp_path, stated, own, model, sdram):
    bench = read_bench_file(write_bench(tmp_path, virtual=virtual_target(stated, own)))
    settings = bench.environment.get_target("virtual").get_resource("VirtualBoard").settings()
    assert (settings.cpu_model, settings.cpu_wait_states.sdram) == (model, sdram)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("targets:", "target:", "did you mean 'targets'"),
        ("drivers:\n", "driver:\n", "did you mean 'drivers'"),
        ("cpu_model:", "cpu_modle:", "did you mean 'cpu_model'"),
        ("{read: 1,", "{raed: 1,", "did you mean 'read'"),
        ("SerialDriver: {}", "SerialDriver: {timout: 1.0}", "did you mean 'timeout'"),
        ("SerialDriver: {}", "SerialDriver: {timeout: soon}", "timeout"),
        ("PyOCDDriver", "PyOcdDriver", "did you mean 'PyOCDDriver'"),
        ("VirtualBoard: {}", "VirtualBoard: {jitter: much}", "jitter"),
        ("port: retrosoc-mini", "port: retrosoc", "did you mean 'retrosoc-mini'"),
        ("cpu_model: lp-1", "cpu_model: lp1", "did you mean 'lp-1'"),
        (
            "cpu_model: lp-1",
            "cpu_model: lp-1\n        cpu_wait_states: {sram: 1}",
            "needs `cpu_model: hazard3`",
        ),
        ("cpu_model: lp-1", "cpu_wait_states: {sdarm: 1}", "did you mean 'sdram'"),
        ("cpu_model: lp-1", "cpu_wait_states: {sram: -1}", "cpu_wait_states.sram"),
        ("cpu_model: lp-1", "known_defects: [stale-pool-sum]", "did you mean 'stale-pool-sums'"),
        ("cpu_model: lp-1", "cpu_model: lp-1\n        cpu_model: lp-1", "appears twice"),
        ("cpu_model: lp-1", "layout: {fast: {base: 0x20000000, size: 4096}}", "outside the board's RAM"),
        ("kind: virtual", "kind: physical", "must be 'virtual'"),
        ("      NpuStrategy: {}\n", "", "NpuStrategy"),
        ("      SerialDriver: {}\n", "", "ConsoleProtocol"),
        ("      SerialDriver: {}\n", "", "must be listed after those that it uses"),
        ("cpu_model: lp-1", "cpu_wait_states: 3", "cpu_wait_states: must have keys and values"),
        ("VirtualBoard: {}", "VirtualBoard: {jitter: yes}", "jitter: must be a number"),
        ("version: 1", "version: 2", "version 2"),
        ("harness.bench.drivers", "harness.bench.driver", "harness.bench.driver"),
        ("  virtual:", "\tvirtual:", "line 7"),
        (SHIPPED, "", "empty"),
        (SHIPPED, "targets: &all {one: *all}", "aliases expanded"),
        (SHIPPED, "[" * 5000, "not valid YAML"),
        (SHIPPED, "targets: {bare: {drivers: {NpuStrategy: {}}}}", "the resource NpuBoard"),
        (SHIPPED, "- a list", "not a usable labgrid environment"),
    ],
    ids=lambda text: text[:24],
)
def test_a_mistake_is_named_with_its_file(tmp_path, old, new, cause):
    path = edited(tmp_path, old, new)
    with pytest.raises(InputError) as refusal, open_board(read_bench_file(path), "virtual"):
        pass
    assert str(path) in str(refusal.value) and cause in str(refusal.value)


@pytest.mark.parametrize(
    "drivers",
    [
        "{NpuStrategy: {}, SerialDriver: {}, PyOCDDriver: {}}",
        "[SerialDriver: {}, {cls: NpuStrategy}, PyOCDDriver: {}]",
    ],
)
def test_the_strategy_finds_drivers_that_are_listed_after_it(tmp_path, drivers):
    resources = "{NpuBoard: {}, RawSerialPort: {port: none}, CmsisDapProbe: {}}"
    path = edited(tmp_path, SHIPPED, f"targets: {{desk: {{resources: {resources}, drivers: {drivers}}}}}")
    target = read_bench_file(path).environment.get_target("desk")
    assert target.get_driver("NpuStrategy", activate=False).debug


@pytest.mark.parametrize(
    "saved",
    [
        SHIPPED.replace("\n", "\r\n"),
        "\ufeff" + SHIPPED,
        SHIPPED.replace(": {}", ":"),
        SHIPPED.replace("kind: virtual", "kind: Virtual"),
    ],
)
def test_it_reads_the_same_as_editors_save_it(tmp_path, saved):
    path = tmp_path / "bench.yaml"
    path.write_bytes(saved.encode())
    bench = read_bench_file(path)
    with open_board(bench, "virtual") as board:
        assert board.spec == read_bench_file(BUILT_IN).boards["virtual"]


def test_one_of_several_boards_must_be_named(tmp_path):
    bench = read_bench_file(write_bench(tmp_path, left=virtual_target(), right=virtual_target()))
    assert bench.choose("right") == "right"
    with pytest.raises(InputError, match="--board: left, right"):
        bench.choose(None)
    with pytest.raises(InputError, match="did you mean 'right'"):
        bench.choose("rigth")


def test_a_cosimulated_npu_has_no_stated_latency():
    assert read_bench_file(BUILT_IN, npu_command="./npu").boards["virtual"].latency is None


@pytest.mark.parametrize("key", ["npu_base", "npu_reset_register", "idcode"])
def test_null_overrides_the_ports_value(tmp_path, key):
    bench = read_bench_file(write_bench(tmp_path, virtual=virtual_target({key: None})))
    with open_board(bench, "virtual") as board:
        assert getattr(board.spec, key) is None
        assert board.spec == bench.boards["virtual"]


def test_null_takes_one_of_the_ports_memories_away(tmp_path):
    path = write_bench(tmp_path, virtual=virtual_target({"memories": {"flash": None}}))
    bench = read_bench_file(path)
    with open_board(bench, "virtual") as board:
        assert list(board.spec.memories) == ["sram", "sdram"]
        assert board.spec.flash is None
        assert board.spec == bench.boards["virtual"]


@pytest.mark.parametrize(
    ("name", "said"), [("falsh", "did you mean 'flash'"), ("sdram", "outside the board's RAM")]
)
def test_a_memory_that_cannot_be_taken_away_is_named(tmp_path, name, said):
    with pytest.raises(InputError, match=said):
        read_bench_file(write_bench(tmp_path, virtual=virtual_target({"memories": {name: None}})))
