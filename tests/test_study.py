import shutil

import pytest
import torch
from helpers import magnet, report
from PIL import Image

from magnet.export.tracing import trace
from magnet.model.spec import VARIANTS, NetworkConfig
from magnet.network.folding import fold
from magnet.network.model import MAGNet
from magnet.runtime.backends.graphs import installed_runtimes, open_graph


@pytest.mark.parametrize("variant", VARIANTS)
def test_each_variant_learns_folds_and_stays_local(variant):
    torch.manual_seed(0)
    config = NetworkConfig(variant=variant)
    network, image = MAGNet(config), torch.rand(2, 1, 48, 2 * config.halo + 48)
    network(image).square().mean().backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in network.parameters())
    with torch.no_grad():
        expected = network.eval()(image)
        torch.testing.assert_close(fold(network)(image), expected, atol=1e-4, rtol=1e-4)
        image[..., :16] = torch.nan
        assert network(image)[..., 16 + config.halo :].isfinite().all()


def test_the_least_ordinary_variant_exports():
    config = NetworkConfig(variant="gc")
    network, image = MAGNet(config).eval().requires_grad_(False), torch.rand(1, 1, 64, 128)
    traced = trace(fold(network), config)
    backend = open_graph(installed_runtimes()[0], traced.SerializeToString(), "fp32", 1)
    assert abs(backend.infer(image.numpy()) - network(image).numpy()).max() < 1e-4


def test_a_study_reports_and_resumes(tmp_path, eye, eye_mask):
    """Model-labelled files in the layouts of two public sets."""
    small, label = Image.fromarray(eye[::4, ::4]), Image.fromarray(eye_mask[::4, ::4])
    files = {f"chase/Image_{n}L{end}": end for n in ("01", "11") for end in (".jpg", "_1stHO.png")}
    for part, number in (("training", "21"), ("test", "01")):
        files[f"drive/{part}/images/{number}_{part}.tif"] = ".jpg"
        files[f"drive/{part}/1st_manual/{number}_manual1.gif"] = ""
    for name, kind in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (small if kind == ".jpg" else label).save(tmp_path / name)
    out = tmp_path / "out"
    command = ["study", tmp_path / "chase", tmp_path / "drive", "-o", out, "--seeds", 2]
    command += ["--variant", "magnet", "--variant", "unet", "--device", "cpu", "--patches"]
    output = magnet(*command, 1)
    first = report(out)
    assert first["finished"] == "6 of 6 runs" and "(0.8069)" in output
    assert ["CHASE_DB1", "DRIVE"] in [row[:2] for row in first["tables"]["Cross-dataset"]]
    assert first["tables"]["Ablations, DRIVE"][1][-1].endswith(("noise", "real"))
    assert (out / "report.html").read_text().count("<img") == 8
    shutil.rmtree(out / "runs" / "DRIVE" / "unet-0")
    magnet(*command, 1)
    assert report(out)["runs"][:-1] == first["runs"][:-1]
    assert report(out)["runs"][-1]["tests"] == first["runs"][-1]["tests"]
    assert "same arguments" in magnet(*command, 500, status=2)
