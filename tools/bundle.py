"""Put a finished run's model into the package, in half precision, with its data, command and AP."""

import argparse
import json
import shlex
from pathlib import Path

import hogdet
from hogdet.models.io.files import PRETRAINED


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the output folder of hogdet-train")
    parser.add_argument("name", help="what hogdet.load will call it")
    parser.add_argument("data", help="what it was trained and tested on, and whose that is")
    options = parser.parse_args()
    model = hogdet.load(options.run / "model.safetensors")
    test = json.loads((options.run / "metrics.json").read_text())["test"]
    model.info["data"] = options.data
    model.info["command"] = shlex.join(["hogdet-train", *model.info["overrides"], "dataset.root=DIR"])
    for key, figures in {"test_ap11": test, "test_ap11_without_context": test.get("without_context")}.items():
        if figures:
            model.info[key] = {name: round(own["ap11"], 1) for name, own in figures["classes"].items()}
    hogdet.save(model, PRETRAINED / f"{options.name}.safetensors", half=True)


if __name__ == "__main__":
    main()
