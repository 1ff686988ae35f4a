"""The example that serves a model over HTTP."""

import runpy
import time

from fastapi.testclient import TestClient

from support import ROOT, command


def test_it_serves_lists_and_follows_an_update(fast_model, tmp_path):
    fast_model.save(tmp_path / "model")
    (tmp_path / "new.csv").write_text("user,item,rating\nzoe,i1,5\nzoe,i2,5\nzoe,i3,1\n")
    make_app = runpy.run_path(str(ROOT / "examples" / "serve.py"))["make_app"]

    with TestClient(make_app(tmp_path / "model", seconds_between_checks=0.02)) as client:

        def listed(user):
            return [entry["item"] for entry in client.get("/recommend", params={"user": user, "n": 5}).json()]

        assert listed("u1") == fast_model.recommend("u1", 5).item.tolist()
        assert client.get("/recommend", params={"user": "u1", "n": 0}).status_code == 422
        expected = fast_model.with_ratings(tmp_path / "new.csv").recommend("zoe", 5).item.tolist()
        assert listed("zoe") != expected
        assert command("update", tmp_path / "model", "--ratings", tmp_path / "new.csv").status == 0
        deadline = time.monotonic() + 60
        while listed("zoe") != expected and time.monotonic() < deadline:
            time.sleep(0.02)
        assert listed("zoe") == expected
