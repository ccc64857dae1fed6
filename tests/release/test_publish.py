"""`czlm publish`, with the real client, against a server of the tests' own."""

import hashlib
import os
import random
import shutil
import subprocess
import sys

import pytest

from czlm.errors import InputError
from czlm.stages.release.names import CARD_NAME_LINE
from czlm.stages.release.publish import plan
from czlm.training.records import checkpoint_folder
from czlm.workflow import runner
from czlm.workflow.models import export_checkpoint
from tests.release.hub import OWNER, PART, TOKEN, Hub, Repo

REPO = f"{OWNER}/czech-electra"


@pytest.fixture
def hub():
    with Hub() as server:
        yield server
        server.shutdown()


@pytest.fixture
def model(tmp_path):
    folder = tmp_path / "run" / "release" / "model"
    (folder / "onnx").mkdir(parents=True)
    (folder / "README.md").write_text(f"---\nlicense: mit\n---\n# Čeština\n{CARD_NAME_LINE}\n", "utf-8")
    (folder / "config.json").write_text("{}")
    (folder / ".DS_Store").write_text("hidden")
    (folder / "model.safetensors").write_bytes(random.Random(1).randbytes(2 * PART + 17))
    (folder / "onnx" / "model_int8.onnx").write_bytes(random.Random(2).randbytes(PART // 2))
    return folder


@pytest.fixture
def publish(hub, model, tmp_path):
    def run(*options, repo=REPO, **changes):
        env = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "HUGGING"))}
        env |= {
            "HF_ENDPOINT": hub.url,
            "HF_HOME": str(tmp_path / "home"),
            "HF_TOKEN": TOKEN,
            "HF_HUB_DISABLE_XET": "1",
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_DISABLE_PROGRESS_BARS": "1",
            "HF_XET_TELEMETRY_ENABLED": "0",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
        command = [sys.executable, "-m", "czlm", "publish", tmp_path / "run", "--repo", repo, *options]
        return subprocess.run(command, env=env | changes, capture_output=True, text=True, timeout=120)

    return run


def test_a_release_arrives_whole_and_private_in_one_commit(hub, model, publish):
    done = publish()

    assert done.returncode == 0, done.stderr
    assert f"{hub.url}/{REPO}" in done.stdout
    repo = hub.repos[REPO]
    assert (repo.private, repo.commits) == (True, 1)
    assert sorted(repo.files) == ["README.md", "config.json", "model.safetensors", "onnx/model_int8.onnx"]
    assert len(hub.parts) == 3
    for name in ("config.json", "model.safetensors", "onnx/model_int8.onnx"):
        assert hub.content(REPO, name) == (model / name).read_bytes()
    assert hub.content(REPO, "README.md").decode().endswith(f'# Čeština\nname = "{REPO}"\n')


def test_large_files_arrive_through_xet_which_is_the_clients_default(hub, model, publish):
    pytest.importorskip("hf_xet")
    done = publish(HF_HUB_DISABLE_XET="0")

    assert done.returncode == 0, done.stderr
    weights = (model / "model.safetensors").read_bytes()
    assert hub.repos[REPO].files["model.safetensors"] == hashlib.sha256(weights).hexdigest()
    # Random bytes do not compress, so they lie in the chunks as they are.
    assert all(piece in b"".join(hub.xorbs) for piece in (weights[:1000], weights[-100:]))
    assert hub.shards


@pytest.mark.parametrize("moment", ["before", "after"])
def test_a_repeat_after_a_broken_connection_sends_no_large_file_again_and_leaves_one_commit(
    hub, publish, moment
):
    hub.hang_up = moment
    broken = publish("--public")
    assert broken.returncode == 1
    assert "Run the same command again" in broken.stderr
    assert "Traceback" not in broken.stderr
    assert hub.repos[REPO].private

    hub.requests.clear()
    assert publish("--public").returncode == 0
    assert (hub.repos[REPO].private, hub.repos[REPO].commits, len(hub.repos[REPO].files)) == (False, 1, 4)
    assert not [path for path in hub.requests if path.startswith("/storage")]


def test_a_dry_run_lists_the_files_and_needs_neither_token_nor_network(hub, publish):
    done = publish("--dry-run", HF_TOKEN="")

    assert done.returncode == 0
    assert "800.0 kB  model.safetensors" in done.stdout
    assert hub.requests == []


def test_a_public_repository_is_written_to_only_with_the_flag(hub, publish):
    hub.repos[REPO] = Repo(private=False, files={"old.bin": b"old"})

    refused = publish()
    assert (refused.returncode, hub.repos[REPO].commits) == (2, 0)
    assert "--public" in refused.stderr

    assert "not in this release: old.bin" in publish("--public").stderr


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"HF_TOKEN": ""}, "There is no Hub token. Run `hf auth login`"),
        ({"HF_TOKEN": "another-made-up-token"}, "did not accept the token"),
        ({"repo": "someone/czech-electra"}, "You may not create a model under the namespace someone"),
    ],
)
def test_a_refusal_is_one_message(hub, publish, changes, words):
    done = publish(**changes)

    assert done.returncode == 2
    assert len(done.stderr.splitlines()) == 1
    assert words in done.stderr
    assert "made-up-token" not in done.stderr + done.stdout
    assert not hub.repos


def test_a_licence_that_the_hub_does_not_know_names_the_key(model, publish):
    (model / "README.md").write_text("---\nlicense: no-such\n---\n")
    done = publish()

    assert done.returncode == 2
    assert "must be one of the known ones" in done.stderr
    assert "release.license" in done.stderr


@pytest.mark.parametrize(
    ("addition", "words"),
    [("token: hf_" + "x" * 34, "an access token"), ("see /home/jana/corpus", "/home/jana/corpus")],
)
def test_a_card_edited_to_hold_something_private_is_not_published(model, addition, words):
    (model / "README.md").write_text(addition)

    with pytest.raises(InputError, match=f"README.md holds .*{words}") as refusal:
        plan(model, REPO, model.parent, public=False)
    assert "xxxx" not in str(refusal.value)


def test_a_web_address_is_no_local_path(model):
    (model / "README.md").write_text("https://example.cz/projects/korpus and https://example.cz:80/home/x")

    assert "README.md" in plan(model, REPO, model.parent, public=False).files


def test_a_model_that_never_passed_the_gate_is_not_published(model):
    (model / "README.md").unlink()

    with pytest.raises(InputError, match="holds no released model"):
        plan(model, REPO, model.parent, public=False)


def test_a_malformed_repository_name_is_refused(model):
    with pytest.raises(InputError, match="OWNER/NAME"):
        plan(model, "https://huggingface.co/jana/model", model.parent, public=False)


@pytest.mark.slow
def test_milestones_become_revisions_that_hold_only_their_own_model(hub, model, publish, new_run, tmp_path):
    shutil.rmtree(tmp_path / "run")
    run = new_run("model.architecture=modernbert pretrain.milestones=[2,4] release.license=mit")
    runner.run_locally(run)
    (run.folder / "release/model/notes.txt").write_text("Only about the finished model.")
    assert "revision step-4" in publish("--milestones", "--dry-run").stdout and not hub.repos
    for _ in range(2):
        done = publish("--milestones")
        assert done.returncode == 0, done.stderr
    main = hub.repos[REPO]
    assert list(main.branches) == ["step-2", "step-4"] and "notes.txt" in main.files
    for name, branch in main.branches.items():
        export = export_checkpoint(checkpoint_folder(run.folder / "pretrain", int(name[5:])), tmp_path / name)
        assert hub.store[branch.files["model.safetensors"]] == (export / "model.safetensors").read_bytes()
        assert set(branch.files) == {"README.md", *(file.name for file in export.iterdir())}
        assert b"license: mit" in branch.files["README.md"] and name.encode() in branch.files["README.md"]
