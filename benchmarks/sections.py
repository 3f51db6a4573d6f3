"""The measurements. Each returns one section of the results file."""

import copy
import json
import os
import re
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import peers
import torch
import torch.nn.functional as F
from PIL import Image
from timing import python, race, table, verdict
from torch import Tensor

import hogdet
from hogdet.data import Splits, read_dataset
from hogdet.features import HOG, LBP, named
from hogdet.features.layout import Layout
from hogdet.features.pyramid import Pyramid
from hogdet.learning.codebook import learn_codebooks
from hogdet.models.scan import Scan
from hogdet.ops.filters import filter_responses

EXPERIMENTS = {
    "HOG root": ["experiment=inria_root", "features=hog"],
    "LBP+LTP+HOG root": ["experiment=inria_root"],
    "parts": ["experiment=inria_parts"],
}
VARIANTS = {
    **{name: [f"experiment=inria_{name}"] for name in ("nonlatent", "lqp", "pls", "sparse", "quadratic")},
    "quadratic HOG": ["experiment=inria_quadratic", "features=hog"],
}
LEAST_AP: dict[str, Callable[[float, float], float]] = {  # 11-point, given that of the full root and the HOG root
    "HOG root": lambda root, hog: 82,
    "LBP+LTP+HOG root": lambda root, hog: 86,
    "parts": lambda root, hog: 88.5,
    "nonlatent": lambda root, hog: 77,
    "lqp": lambda root, hog: 84,
    "pls": lambda root, hog: root - 1,
    "sparse": lambda root, hog: root - 1,
    "quadratic": lambda root, hog: root,
    "quadratic HOG": lambda root, hog: hog + 0.7,
}
MOST_OF_OPENCV = {
    "HOG root": 1 / 3,
    "LBP+LTP+HOG root": 1 / 2,
    "LBP+LTP+HOG root, no cascade": 1.5,
    "parts": 3,
    "voc-release5 INRIA, no cascade": 2,
}
GPU_IMAGES_A_SECOND = {"LBP+LTP+HOG root": 2000, "VOC bicycle, 6 roots x 8 parts": 400, "20 VOC classes": 100}


@dataclass(frozen=True)
class Setup:
    data: Path
    runs: Path
    device: torch.device
    voc: Path | None
    voc_models: Path | None


@cache
def inria(setup: Setup) -> Splits:
    return read_dataset("inria", setup.data / "inria")


def run(setup: Setup, name: str, *overrides: str, launcher: tuple[str, ...] = ()) -> Path:
    """The folder of a training run, which is made unless it is there."""
    folder = setup.runs / re.sub(r"\W", "_", name)
    if not (folder / "metrics.json").exists():
        python(*launcher, "train.py", *overrides, f"device={setup.device}", f"hydra.run.dir={folder}")
    return folder


def train(setup: Setup, name: str, launcher: tuple[str, ...] = (), folder: str = "") -> Path:
    return run(
        setup,
        folder or name,
        *(EXPERIMENTS | VARIANTS)[name],
        f"dataset.root={setup.data / 'inria'}",
        launcher=launcher,
    )


def metrics(run: Path) -> dict:
    return json.loads((run / "metrics.json").read_text())


@cache
def models(setup: Setup) -> dict[str, hogdet.Detector]:
    found = {name: hogdet.load(train(setup, name) / "model.safetensors") for name in EXPERIMENTS}
    found["LBP+LTP+HOG root, no cascade"] = dense = copy.deepcopy(found["LBP+LTP+HOG root"])
    dense.cascade = False
    found["voc-release5 INRIA, no cascade"] = imported = hogdet.load(setup.data / "voc-release5/inriaperson_final.mat")
    imported.max_scale = 1
    found["voc-release5 INRIA"] = cascaded = copy.deepcopy(imported)
    hogdet.learn_cascade(cascaded, inria(setup).train)
    return {name: model.to(setup.device) for name, model in found.items()}


def resized(image: Tensor, height: int, width: int) -> Tensor:
    return F.interpolate(image[None], (height, width), mode="bilinear", antialias=True)[0].contiguous()


def photos(setup: Setup, count: int, height: int, width: int) -> list[Tensor]:
    """Test images, with and without people, brought to one size."""
    samples = inria(setup).test
    return [resized(sample.image(), height, width) for sample in samples[7 :: len(samples) // count][:count]]


def correctness(setup: Setup) -> str:
    crowded = [sample for sample in inria(setup).test if len(sample.boxes) > 2]
    images, rows = [sample.image() for sample in sorted(crowded, key=lambda s: s.size[0] * s.size[1])[:2]], []
    for name in EXPERIMENTS:
        model = models(setup)[name]
        with hogdet.backend("definitions"):
            expected = copy.deepcopy(model).cpu()(images)
        ours, theirs = (torch.cat([one["scores"].cpu() for one in found]) for found in (model(images), expected))
        torch.testing.assert_close(ours, theirs, atol=0.05, rtol=0)
        rows.append([name, len(ours), f"{(ours - theirs).abs().max():.4f}"])
    note = "Detections by the kernels that are timed below, against the plain-torch definitions on the CPU."
    return table("Correctness", note, ["model", "detections", "largest difference in score"], rows)


def features(setup: Setup) -> str:
    (image,), rows = photos(setup, 1, 480, 640), []
    for name, module, peer in (("HOG36", HOG(36), peers.skimage_hog), ("LBP", LBP(), peers.skimage_lbp)):
        call = partial(module.to(setup.device), image[None].to(setup.device))
        ours, theirs = race([call, peer(image)], 15)
        rows.append(
            [name, f"{ours * 1e3:.2f}", f"{theirs * 1e3:.0f}", f"{theirs / ours:.0f}x", verdict(theirs > 20 * ours)]
        )
    header = ["feature", "ms", "scikit-image ms", "faster by", "target of 20x"]
    return table("Features", "One 640x480 RGB image through the public modules.", header, rows)


def _one_by_one(model: hogdet.Detector, images: list[Tensor]) -> Callable[[], object]:
    return lambda: [model([image]) for image in images]


def detection(setup: Setup) -> str:
    images, ours = [sample.image() for sample in inria(setup).test[::8]], models(setup)
    calls = [call for model in ours.values() for call in (_one_by_one(model, images), partial(model, images))]
    theirs, *times = (1e3 * seconds / len(images) for seconds in race([peers.opencv(images), *calls], 2))
    rows: list[list[str]] = [["OpenCV", f"{theirs:.1f}", "1", "", "", ""]]
    for name, single, listed in zip(ours, times[::2], times[1::2], strict=True):
        most = MOST_OF_OPENCV.get(name)
        target = f"{most:.2g}: {verdict(single <= most * theirs)}" if most else ""
        rows.append(
            [name, f"{single:.1f}", f"{single / theirs:.2f}", target, f"{listed:.1f}", f"{listed / theirs:.2f}"]
        )
    note = (
        f"Every eighth INRIA test image ({len(images)}), already decoded, at stride 8 and 10 levels an octave from "
        "full size down. Times are per image. Targets apply to one image a call."
    )
    header = ["model", "ms, one a call", "of OpenCV's time", "at most", "ms, in one list", "of OpenCV's time"]
    return table("Detection", note, header, rows)


def sizes(setup: Setup) -> str:
    inputs = {
        "one 200x160": photos(setup, 1, 160, 200),
        "one 640x480": photos(setup, 1, 480, 640),
        "16 of 640x480": photos(setup, 16, 480, 640),
        "one 1920x1080": photos(setup, 1, 1080, 1920),
        "one 4000x3000": photos(setup, 1, 3000, 4000),
    }
    rows = []
    for label, images in inputs.items():
        calls = [peers.opencv(images), *(partial(models(setup)[name], images) for name in EXPERIMENTS)]
        theirs, *times = race(calls, 2 if images[0].numel() * len(images) > 1e7 else 9)
        rows.append([label, f"{theirs * 1e3:.1f}", *(f"{ours * 1e3:.1f} ({ours / theirs:.2f})" for ours in times)])
    note = "Milliseconds for one call, and the share of OpenCV's time. The images are resized test images."
    return table("Image sizes", note, ["input", "OpenCV", *EXPERIMENTS], rows)


@cache
def voc_models(setup: Setup) -> dict[str, hogdet.Detector]:
    """voc-release5's own, with cascade thresholds from VOC's training images."""
    assert setup.voc and setup.voc_models
    files = [path for path in sorted(setup.voc_models.glob("*_final.mat")) if "grammar" not in path.name]
    samples = read_dataset("voc", setup.voc, train="train", test=False).train
    singles = {path.stem.removesuffix("_final"): hogdet.load(path).to(setup.device) for path in files}
    for name, model in singles.items():
        hogdet.learn_cascade(model, [sample for sample in samples if name in sample.labels][:120])
    return {"VOC bicycle, 6 roots x 8 parts": singles["bicycle"], "20 VOC classes": hogdet.merge(*singles.values())}


def many_classes(setup: Setup) -> str:
    if not (setup.voc and setup.voc_models):
        return ""
    images = [sample.image() for sample in read_dataset("voc", setup.voc, train=False).test[:8]]
    theirs, *times = race([peers.opencv(images), *(partial(m, images) for m in voc_models(setup).values())], 1)
    rows = [
        [name, f"{s * 1e3 / len(images):.0f}", f"{s / theirs:.1f}"]
        for name, s in zip(voc_models(setup), times, strict=True)
    ]
    note = "Imported voc-release5 models with learned cascades, on eight VOC2007 test images in one list."
    return table("Many classes", note, ["model", "ms an image", "of OpenCV's time for one class"], rows)


def commands(setup: Setup) -> str:
    model, image = train(setup, "LBP+LTP+HOG root") / "model.safetensors", inria(setup).test[0].path
    detect = f"import hogdet; hogdet.load({str(model)!r}).to('{setup.device}')([hogdet.read_image({str(image)!r})])"
    bare, cold = race([partial(python, "-c", "import torch"), partial(python, "-c", detect)], 3)
    images = [sample.image() for sample in inria(setup).test]
    (scan,) = race([peers.opencv(images)], 1, warm_up=False)
    overrides = "dataset=inria", f"dataset.root={setup.data / 'inria'}", f"device={setup.device}"
    evaluate = partial(python, "eval.py", f"checkpoint={model}", *overrides, f"hydra.run.dir={setup.runs / 'eval'}")
    rows = [
        ["`import torch`", f"{bare:.1f}", ""],
        ["a new process's first detection", f"{cold:.1f}", f"2 s more than that: {verdict(cold < bare + 2)}"],
        ["OpenCV scanning the decoded INRIA test set", f"{scan:.1f}", ""],
        [
            "`eval.py` on it with the LBP+LTP+HOG root, plots included",
            f"{race([evaluate], 1, warm_up=False)[0]:.1f}",
            "",
        ],
    ]
    for name in EXPERIMENTS:
        found = metrics(train(setup, name))
        most = 900 if name == "parts" else 10 if setup.device.type == "cuda" else 2 * scan
        target = f"{most:.0f} s: {verdict(found['train_seconds'] <= most)}"
        rows.append([f"training the {name} model", f"{found['train_seconds']:.1f}", target])
    return table("Commands", "Kernels have been compiled by an earlier process.", ["work", "seconds", "at most"], rows)


def ranks(setup: Setup) -> str:
    """Amdahl's serial share, from one process against several with one thread or one GPU each."""
    count = torch.cuda.device_count() if setup.device.type == "cuda" else torch.get_num_threads()
    if count < 2:
        return ""
    name, runs = "LBP+LTP+HOG root", {}
    for n in (1, count):
        launcher = (
            "-m",
            "torch.distributed.run",
            f"--nproc-per-node={n}",
            "--master-addr=127.0.0.1",
            "--master-port=29517",
        )
        with mock.patch.dict(os.environ, OMP_NUM_THREADS="1") if setup.device.type == "cpu" else nullcontext():
            runs[n] = metrics(train(setup, name, launcher, f"ranks {n}"))
    serial = (runs[count]["train_seconds"] / runs[1]["train_seconds"] - 1 / count) / (1 - 1 / count)
    rows = [
        [n, f"{run['train_seconds']:.1f}", f"{run['test']['detect_seconds']:.1f}", f"{run['test']['ap11']:.2f}"]
        for n, run in runs.items()
    ]
    note = f"Training the {name} under torchrun. By Amdahl's law its serial share is {serial:.0%}."
    return table("Several processes", note, ["processes", "training s", "detection s", "11-point AP"], rows)


def faces(setup: Setup) -> str:
    if find_spec("dlib") is None:
        return ""
    splits, theirs = read_dataset("imglab", setup.data / "faces"), setup.runs / "faces.svm"
    fit = partial(hogdet.fit, splits.train, device=str(setup.device))
    training = race([fit, peers.dlib_trainer(setup.data / "faces" / "training.xml", theirs)], 2)
    model, images = fit(features="hog"), [sample.image() for sample in splits.test]
    model.max_scale, model.interval = 2, 4
    detecting = race([_one_by_one(model, images), peers.dlib_detector(theirs, images)], 5)
    rows = [
        [work, f"{ours:.3f}", f"{dlib:.3f}", verdict(2 * ours <= dlib)]
        for work, (ours, dlib) in {"training, with defaults": training, "detection, `features=hog`": detecting}.items()
    ]
    note = "dlib's four training and five test photos. Both detectors enlarge twice over and scan 4 levels an octave."
    return table("Faces", note, ["work", "seconds", "dlib seconds", "target of half"], rows)


def experiments(setup: Setup) -> str:
    images, rows = [sample.image() for sample in inria(setup).test[::24]], []
    for name, overrides in (EXPERIMENTS | VARIANTS).items():
        file, found = train(setup, name) / "model.safetensors", metrics(train(setup, name))
        (seconds,) = race([partial(hogdet.load(file).to(setup.device), images)], 3)
        aps = {other: metrics(train(setup, other))["test"]["ap11"] for other in (name, "HOG root", "LBP+LTP+HOG root")}
        least = LEAST_AP[name](aps["LBP+LTP+HOG root"], aps["HOG root"])
        costs = f"{found['train_seconds']:.0f}", f"{found['peak_memory_gb']:.1f}", f"{seconds * 1e3 / len(images):.1f}"
        rows.append([f"`{' '.join(overrides)}`", verdict(aps[name] >= least), *costs, file.stat().st_size // 1000])
    header = ["overrides", "AP target", "training s", "peak GB", "ms an image", "file kB"]
    note = "Training is from the files, without evaluation. Detection is of a list of 31. docs/results.md has the APs."
    return table("INRIA experiments", note, header, rows)


def methods(setup: Setup) -> str:
    """What sparse filters save, and what LQP costs."""
    (image,), rows = photos(setup, 1, 480, 640), []
    dense, sparse, lqp = (
        hogdet.load(train(setup, name) / "model.safetensors").to(setup.device)
        for name in ("LBP+LTP+HOG root", "sparse", "lqp")
    )
    images = [image.to(setup.device)]
    scan = Scan(dense, images, Scan.all_levels(dense, images, 10), 10)
    (windows,) = scan.everywhere()
    roots = (model.components[0].root.detach()[None] for model in (sparse, dense))
    ours, other = race([partial(scan.responses, dense.features, root, windows) for root in roots], 9, repeats=20)
    rows.append(["the sparse root filter, against the dense one", ours, other, f"1/3: {verdict(3 * ours <= other)}"])
    patterns, shape = named("lbp_ltp"), dense.components[0]
    root = hogdet.models.Component(
        0, shape.box, "folded", 1e-3 * torch.randn(*shape.size, patterns.depth), torch.tensor(-9.0)
    )
    lqp.cascade, plain = False, hogdet.Detector(patterns, dense.categories, [root]).to(setup.device)
    ours, other = race([partial(lqp, images), partial(plain, images)], 9)
    rows.append(["detection with LQP, against LBP+LTP", ours, other, f"2x: {verdict(ours <= 2 * other)}"])
    rows = [[work, f"{ours * 1e3:.1f}", f"{other * 1e3:.1f}", target] for work, ours, other, target in rows]
    learn = partial(learn_codebooks, named("lqp"), inria(setup).train, ["person"], 0, setup.device)
    (seconds,) = race([learn], 1, warm_up=False)
    rows.append(["learning the LQP codebook", f"{seconds * 1e3:.0f}", "", f"30 s: {verdict(seconds < 30)}"])
    note = "Every window of one 640x480 image, with no cascade. Filters are applied to features that are in cache."
    return table("Sparsity and LQP", note, ["work", "ms", "against, ms", "at most"], rows)


def defaults(setup: Setup) -> str:
    rows = []
    for name, format in {"bccd": "voc", "faces": "imglab", "uiuc-cars": "crops"}.items():
        found = run(setup, name, f"dataset={format}", f"dataset.root={setup.data / name}")
        for label, figures in metrics(found)["test"]["classes"].items():
            scores = f"{figures['ap_area']:.1f}", f"{figures['f1']:.3f}", f"{figures['best_f1']:.3f}"
            rows.append([name, f"{metrics(found)['train_seconds']:.0f}", label, *scores])
    header = ["dataset", "training s, all classes", "class", "test area AP", "F1 at the default threshold", "best F1"]
    return table("Defaults", "`train.py` with no option beyond the dataset.", header, rows)


def growth(setup: Setup) -> str:
    rows = []
    for count in (80, 800):
        found = metrics(run(setup, f"synthetic {count}", f"dataset.train_images={count}", "dataset.test=false"))
        rows.append(
            [f"training on {count} synthetic scenes", f"{found['train_seconds']:.1f}", f"{found['peak_memory_gb']:.1f}"]
        )
    with Image.open(next(sample.path for sample in inria(setup).test if sample.labels)) as picture:
        picture.resize((8200, 6150)).save(path := setup.runs / "large.jpg")
    script = (
        f"import hogdet, time; model = hogdet.load('person').to('{setup.device}'); began = time.perf_counter();"
        f"model([hogdet.read_image({str(path)!r})]); from hogdet.ops.devices import peak_memory;"
        "print(f'{time.perf_counter() - began:.1f} {peak_memory(model.device) / 1e9:.1f}')"
    )
    rows.append(["reading and scanning a 50-megapixel JPEG with `person`", *python("-c", script).split()])
    return table("Growth", "Memory is the whole process's peak.", ["work", "seconds", "GB"], rows)


def gpu(setup: Setup) -> str:
    """Throughput, and each kernel's distance from the time it takes just to move its bytes."""
    if setup.device.type != "cuda":
        return ""
    images = [image.to(setup.device) for image in photos(setup, 64, 480, 640)]
    timed = {"LBP+LTP+HOG root": models(setup)["LBP+LTP+HOG root"], **(voc_models(setup) if setup.voc_models else {})}
    rates = []
    for name, model in timed.items():
        batched, single = race([partial(model, images), partial(model, images[:1])], 5)
        least = GPU_IMAGES_A_SECOND[name]
        rates.append([name, f"{64 / batched:.0f}", f"{least}: {verdict(64 / batched >= least)}", f"{single * 1e3:.1f}"])
    header = ["model", "images a second", "at least", "ms for one image"]
    return table("Throughput", "64 images of 640x480, on the device.", header, rates) + "\n" + floors(images[:16])


def floors(images: list[Tensor]) -> str:
    device, levels = images[0].device, [(index, step) for index in range(len(images)) for step in range(20)]
    pyramid, stack = Pyramid(images, levels, 10), named("lbp_ltp_hog").to(device)
    layout = Layout([(pyramid.levels[pair], 8) for pair in levels], (9, 4), device)
    plane, root = stack.plane(layout.inside, pyramid.pixels, layout), torch.randn(1, 16, 7, stack.depth, device=device)
    corners, pixels = layout.cells[0] - 8 * layout.shape[1] - 3, pyramid.pixels.numel()
    work = {"resize": (partial(Pyramid, images, levels, 10), 2 * pixels)}
    for name in ("hog", "lbp_ltp"):
        module = named(name).to(device)
        work[name] = partial(module.plane, layout.inside, pyramid.pixels, layout), pixels + len(corners) * module.depth
    work["root filter"] = partial(filter_responses, plane, root, corners), len(corners) * stack.depth
    copying, *times = race([plane.clone, *(call for call, _ in work.values())], 9)
    rows = []
    for (name, (_, moved)), seconds in zip(work.items(), times, strict=True):
        floor = copying * moved / (2 * plane.numel())
        rows.append([name, f"{seconds * 1e3:.2f}", f"{floor * 1e3:.2f}", f"{seconds / floor:.1f}x"])
    note = f"{len(images)} images of 20 levels. A floor is the kernel's bytes in and out at the speed of a plain copy."
    return table("Kernels", note, ["kernel", "ms", "floor ms", "distance"], rows)


_ALL = correctness, experiments, detection, sizes, many_classes, features, methods, commands, ranks, defaults, faces
SECTIONS = {section.__name__: section for section in (*_ALL, growth, gpu)}
