"""The loop of labelling and training, through the real MONAI Label server and the client that 3D Slicer uses."""

import json
import re
import subprocess
import time
from contextlib import contextmanager

import numpy as np
import pytest
from helpers import AFFINE, DCPSEG, dice, load, reoriented, save, scan, write_folder

import dcpseg
from dcpseg.scripts.files import read_csv

monailabel = pytest.importorskip("monailabel.client.client", reason="needs the environment of docs/slicer.md")
requests = pytest.importorskip("requests")
Refused = monailabel.MONAILabelClientException


@contextmanager
def server(log, *arguments):
    with log.open("w") as file:
        process = subprocess.Popen([*DCPSEG, "label", *map(str, arguments), "--port", "0"], stdout=file, stderr=file)
    try:
        deadline = time.monotonic() + 180
        while not (address := re.search(r"connect to (http://127\.0\.0\.1:\d+)\n", log.read_text())):
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield monailabel.MONAILabelClient(address[1], str(log.parent))
        requests.delete(f"{address[1]}/train/")
    finally:
        process.terminate()
        process.wait(60)


def submit(client, case, file, *names):
    """As 3D Slicer does, after a segment of scribbles which it counts but does not export."""
    client.save_label(case, str(file), params={"label_info": [{"name": n, "idx": i} for i, n in enumerate(names, 2)]})


def train(client, **budget):
    client.train_start("dcpseg", budget)
    deadline = time.monotonic() + 300
    while (task := client.train_status())["status"] in ("SUBMITTED", "RUNNING") and time.monotonic() < deadline:
        time.sleep(0.5)
    return task


def test_the_loop_from_next_sample_to_volumes(stored, tmp_path, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    data, out = write_folder(tmp_path / "data", labeled=2, unlabeled=4), tmp_path / "out"
    before = {file: file.read_bytes() for file in data.rglob("*.*")}
    ranking = [row["case"] for row in read_csv(dcpseg.suggest(stored, data, drafts=0))]
    settings = (
        "--classes",
        "{bright: 1, dark: 2}",
        "--iterations",
        500,
        "--report",
        "false",
        "--plausible_only",
        "false",
    )
    with server(tmp_path / "log", data, "--out", out, "--model", stored, *settings) as client:
        info = client.info()
        assert info["labels"] == ["bright", "dark", "ignore"] and list(info["models"]) == ["draft", "three_slices"]
        assert (info["datastore"]["completed"], info["datastore"]["total"]) == (2, 6)

        # The next sample is suggest's choice, and the draft is the model's prediction.
        sample = client.next_sample("suggest", {})
        whole = sample["id"]
        image, truth = scan(int(whole[-1]))
        assert whole == ranking[0] and np.array_equal(load(sample["path"])[0], image)
        draft_file, params = client.infer("draft", whole, {})
        draft, affine = load(draft_file)
        (predicted,) = dcpseg.predict(stored, data / "images" / f"{whole}.nii.gz", tmp_path / "predicted")
        assert np.array_equal(draft, load(predicted)[0]) and dice(draft == 1, truth == 1) > 0.5
        np.testing.assert_allclose(affine, AFFINE, atol=1e-4)

        # Mistakes are refused in words, and keep nothing.
        with pytest.raises(Refused, match="own draft"):
            submit(client, whole, draft_file, *params["label_names"])
        with pytest.raises(Refused, match="Segment_1"):
            submit(client, whole, save(tmp_path / "a.nii.gz", truth), "bright", "Segment_1")
        with pytest.raises(Refused, match="does not coincide"):
            submit(client, whole, save(tmp_path / "a.nii.gz", truth, np.eye(4)), "bright", "dark")
        with pytest.raises(Refused, match="not among the training scans"):
            client.infer("draft", str(predicted), {})
        with pytest.raises(Refused, match="adds no scan"):
            client.upload_image(str(predicted), "new")
        for headers in ({"Origin": "http://page.invalid"}, {"Host": "page.invalid"}):
            assert requests.get(f"{client.get_server_url()}/info/", headers=headers).status_code == 403
        assert client.info()["datastore"]["completed"] == 2

        # A whole label, twice: the second has other axes and another order of segments.
        submit(client, whole, save(tmp_path / "a.nii.gz", np.uint8(truth == 1)), "bright", "dark")
        swapped = reoriented(np.uint8([0, 2, 1])[truth], AFFINE, [[1, -1], [2, 1], [0, -1]])
        submit(client, whole, save(tmp_path / "b.nrrd", *swapped), "Dark", "bright")
        assert np.array_equal(load(out / "labels" / f"{whole}.nrrd")[0], truth)
        assert np.array_equal(load(out / "replaced" / whole / "1.nrrd")[0], truth == 1)

        # Three slices of the next scan.
        partial = client.next_sample("suggest", {})["id"]
        slices = load(client.infer("three_slices", partial, {})[0])[0]
        assert partial == ranking[1] and 0.7 < (slices == 3).mean() < 0.9
        corrected = slices.copy()
        corrected[*np.argwhere(np.isin(slices, (1, 2)))[0]] = 0
        submit(client, partial, save(tmp_path / "c.nii.gz", corrected), *info["labels"])

        task = train(client, iterations=4, learning_rate="$1/0")
        assert task["status"] == "DONE", task["details"]
        run = out / "rounds" / "1"
        record = json.loads((run / "run.json").read_text())
        names = {use: {name for name, _ in cases} for use, cases in record["cases"].items()}
        assert names["labeled"] == {"case0", "case1", whole, partial} and names["unlabeled"] == set(ranking[2:])
        assert record["iterations"] == 4 and record["started_from"]

        # The new model ranks what is left, and drafts it.
        rows = read_csv(out / "suggestions.csv")
        following = client.next_sample("suggest", {})["id"]
        assert following == rows[0]["case"] and len(rows) == 2
        draft = load(client.infer("draft", following, {})[0])[0]

    rows = read_csv(dcpseg.measure(out / "datalist.json", tmp_path / "study", model=run))
    sources = {row["case"]: row["source"] for row in rows}
    assert [sources[case] for case in ("case0", whole, partial)] == ["label", "corrected", "prediction"]
    assert np.array_equal(draft, load(tmp_path / "study" / "masks" / f"{following}.nii.gz")[0])
    assert before == {file: file.read_bytes() for file in data.rglob("*.*")}
