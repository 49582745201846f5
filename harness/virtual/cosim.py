"""A program that runs whole jobs as the NPU, in version 1 of docs/reference/cosim-protocol.md."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, StrictBool, ValidationError, create_model

from harness.npu.result import Counters, Fault, JobResult, Latency, ResultCode
from harness.sim.memory import BusError, Memory
from harness.sim.npu import HUNG, faulted
from harness.sim.timing import predict, total
from harness.virtual.cosim_process import LineProcess
from harness.virtual.cosim_regions import JobRegions, survey

REPLY_SECONDS = 60.0
_LINE_BYTES = 4096
_SLOWEST_MEMORY = Latency(64, 64, 8, 8)
_SPARE_CYCLES = 100_000
SLOWEST_CYCLES_PER_SECOND = 10_000

_Word = Annotated[int, Field(strict=True, ge=0, lt=1 << 32)]
_Count = Annotated[int, Field(strict=True, ge=0, lt=1 << 64)]
_Counters = create_model("_Counters", **dict.fromkeys(Counters._fields, (_Count, ...)))  # type: ignore[call-overload]


class _Answer(BaseModel):
    hung: StrictBool = False


class _Result(BaseModel):
    result_code: Annotated[int, Field(strict=True, ge=ResultCode.DONE, le=ResultCode.CANCELLED)]
    completed_descriptors: _Word
    fault_code: _Word
    fault_descriptor: _Word
    fault_address: _Word
    fault_info: _Word
    counters: _Counters


class CosimulatedNpu:
    """Any call may raise BenchError. A command may take `timeout` seconds, and a long `run` more."""

    def __init__(self, command: str, latency: Latency, timeout: float = REPLY_SECONDS) -> None:
        self._program = LineProcess(command)
        self._slowest = Latency(*map(max, latency, _SLOWEST_MEMORY))
        self._timeout = timeout
        self.reset()

    def reset(self) -> None:
        self._program.send("reset", self._timeout)
        self._hung = False

    def acknowledges_pause(self) -> bool:
        """The protocol has no pause: the program's clock stands still between jobs."""
        return True

    def close(self) -> None:
        self._program.close()

    def run(self, memory: Memory, base: int, count: int) -> JobResult:
        if self._hung:
            return HUNG
        regions = survey(memory, base, count)
        loaded = {
            address: bytes(memory.read(address, min(_LINE_BYTES, span.end - address)))
            for span in regions.spans
            for address in range(span.address, span.end, _LINE_BYTES)
        }
        for address, data in loaded.items():
            self._program.send(f"load {address:#x} {data.hex()}", self._timeout)
        result = self._run_loaded(base, regions) if regions.count else JobResult(result_code=ResultCode.DONE)
        self._hung = result.hung
        try:
            for address, data in loaded.items():
                self._copy_back(memory, address, data)
        except BusError as error:
            # A stray write into memory that takes none.
            if result.done:
                result = replace(result, completed_descriptors=regions.count - 1)
                return faulted(result, Fault.AXI_WRITE, error.address)
        return faulted(result, *regions.bus_error) if regions.bus_error and result.done else result

    def _run_loaded(self, base: int, regions: JobRegions) -> JobResult:
        cycles = 2 * total(predict(regions.valid, self._slowest)).active_cycles + _SPARE_CYCLES
        seconds = self._timeout * (1 + cycles / (SLOWEST_CYCLES_PER_SECOND * REPLY_SECONDS))
        answer = self._program.ask(f"run {base:#x} {regions.count} {cycles}", seconds)
        try:
            if _Answer.model_validate_json(answer).hung:
                return HUNG
            fields = _Result.model_validate_json(answer).model_dump()
        except ValidationError as error:
            first = error.errors()[0]
            self._program.reject(answer, ": ".join([*map(str, first["loc"]), first["msg"]]))
        return JobResult(counters=Counters(**fields.pop("counters")), **fields)

    def _copy_back(self, memory: Memory, address: int, before: bytes) -> None:
        """Only what changed is written, so constants in flash and the CPU's data nearby are left alone."""
        answer = self._program.ask(f"dump {address:#x} {len(before)}", self._timeout)
        try:
            after = bytes.fromhex(answer.decode())
        except ValueError:
            self._program.reject(answer, "not hexadecimal")
        if len(after) != len(before):
            self._program.reject(answer, f"{len(after)} bytes and not {len(before)}")
        if after != before:
            changed = np.flatnonzero(np.frombuffer(after, np.uint8) != np.frombuffer(before, np.uint8))
            memory.write(address + int(changed[0]), after[changed[0] : changed[-1] + 1])
