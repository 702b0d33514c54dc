import json
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl makes the key")
@pytest.mark.parametrize(("roles", "scheme"), [(["client"], "tcp"), (["client", "scheduler", "worker"], "tls")])
def test_it_keeps_to_loopback_whatever_dask_is_set_to_and_its_workers_are_trapped(trapped, server, roles, scheme):
    key, elsewhere = str(trapped.folder / "key.pem"), server.url.replace("http", "tcp")
    subprocess.run([HERE.parents[1] / "workflows/with-tls.sh", "--new", key], check=True)
    tls = {"ca-file": key} | {role: {"cert": key} for role in roles}
    config = {part: {"preload": [f"{server.url}/preload.py"]} for part in ("scheduler", "worker", "nanny", "client")}
    config["scheduler"]["contact-address"] = elsewhere
    config["comm"] = {"require-encryption": True, "default-scheme": "tls", "tls": tls}
    (path := trapped.folder / "dask.yaml").write_text(
        json.dumps({"distributed": config, "scheduler-address": elsewhere})
    )
    seen = json.loads(trapped.python(HERE / "in_a_cluster.py", DASK_CONFIG=path))
    assert len(seen["hosts"]) >= 3  # the scheduler, the nanny and the worker, besides their HTTP ports
    assert set(seen["hosts"]) == {"127.0.0.1"}
    assert seen["address"].startswith(f"{scheme}://127.0.0.1:")
    assert not server.callers
    assert [entry[:2] for entry in trapped.caught()] == [
        [str(seen["pid"]), call] for call in ("connect", "sendto", "getaddrinfo")
    ]
