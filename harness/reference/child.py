"""The process that runs TensorFlow Lite Micro, which aborts on some models.

It unpickles a `Request` from its first argument, and appends a `Step` for each inference to its second.
"""

import pickle
import resource
import sys
import zlib
from pathlib import Path
from typing import Any

from harness.reference.messages import Request, StepResult


def main(request_path: Path, answer_path: Path) -> None:
    from tflite_micro.python.tflite_micro import runtime

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    request: Request = pickle.loads(request_path.read_bytes())
    # Otherwise its planner writes over a tensor before that can be read.
    config = runtime.InterpreterConfig.kPreserveAllTensors
    model = runtime.Interpreter.from_bytes(
        request.model, arena_size=request.arena_bytes, intrepreter_config=config
    )

    def flat(tensor: int) -> Any:
        return model.GetTensor(tensor, 0)["tensor_data"].reshape(-1)

    with answer_path.open("ab", buffering=0) as answers:
        for inputs in request.steps:
            for index, values in enumerate(inputs):
                model.set_input(values, index)
            model.invoke()
            digests = [zlib.crc32(flat(tensor)[at : at + size]) for tensor, at, size in request.slices]
            outputs = [model.get_output(index) for index in range(request.outputs)]
            answers.write(pickle.dumps(StepResult(outputs, digests)))


if __name__ == "__main__":
    try:
        main(*map(Path, sys.argv[1:]))
    except (ImportError, RuntimeError, ValueError) as error:
        sys.exit(str(error))
