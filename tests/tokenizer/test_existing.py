import shutil
import unicodedata

import huggingface_hub.constants
import pytest
from tokenizers import normalizers
from transformers import AutoTokenizer

from czlm_tokenizer import InputError, TokenizerReport, load, special_tokens
from czlm_tokenizer.existing import check_name
from tests.tokenizer.material import ANGLED, TEXTS, foreign, trained


@pytest.fixture(scope="module", params=["sentencepiece", "gpt2"])
def theirs(request, tmp_path_factory):
    return foreign(request.param, tmp_path_factory.mktemp("foreign") / "theirs")


@pytest.fixture
def hub_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    return tmp_path / "cache"


def test_an_existing_tokenizer_keeps_its_ids_and_gains_nfc(theirs, tmp_path):
    ours = AutoTokenizer.from_pretrained(trained(tmp_path, [], existing=str(theirs)))
    expected = AutoTokenizer.from_pretrained(theirs)(TEXTS[0])["input_ids"]
    assert ours(TEXTS[0])["input_ids"] == expected
    assert ours(unicodedata.normalize("NFD", TEXTS[0]))["input_ids"] == expected
    assert special_tokens(tmp_path).mask == "<mask>"


def test_an_existing_tokenizer_frames_pairs_and_masks_as_pretraining_does(theirs, tmp_path):
    tokens = load(trained(tmp_path, [], existing=str(theirs))).encode("<mask> <mask>.", "<mask>").tokens
    assert [token.strip() for token in tokens] == ["<s>", "<mask>", "<mask>", ".", "</s>", "<mask>", "</s>"]


def test_the_report_measures_a_named_tokenizer_on_the_same_text(theirs, tmp_path):
    trained(tmp_path, TEXTS[1:], heldout={"sample": TEXTS[:1]}, compare=[str(theirs)])
    report = TokenizerReport.read(tmp_path / "report.json")
    (other,) = report.compared
    assert (other.name, other.words) == ("theirs", report.heldout.words)
    assert other.tokens == len(AutoTokenizer.from_pretrained(theirs).tokenize(TEXTS[0]))


def test_a_hub_name_works_from_the_cache_without_a_network(theirs, tmp_path, hub_cache):
    repository = hub_cache / "models--lab--czech"
    shutil.copytree(theirs, repository / "snapshots" / ("0" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("0" * 40)
    out = trained(tmp_path / "out", [], existing="lab/czech")
    assert load(out).get_vocab() == load(theirs).get_vocab()
    assert TokenizerReport.read(out / "report.json").existing == "lab/czech"


def test_a_hub_name_that_is_not_cached_points_to_fetch(tmp_path, hub_cache):
    with pytest.raises(InputError, match=r"lab/czech .* `czlm fetch`"):
        trained(tmp_path / "out", compare=["lab/czech"])


def test_one_that_strips_diacritics_is_refused(tmp_path):
    theirs = foreign("gpt2", tmp_path / "theirs", normalizer=normalizers.BertNormalizer(lowercase=True))
    with pytest.raises(InputError, match="strips diacritics"):
        trained(tmp_path / "out", existing=str(theirs))


def test_one_without_a_mask_token_is_refused(tmp_path):
    theirs = foreign("gpt2", tmp_path / "theirs", special=ANGLED | {"mask": None})
    with pytest.raises(InputError, match="has no mask token"):
        trained(tmp_path / "out", existing=str(theirs))


def test_a_damaged_one_is_refused(tmp_path):
    (tmp_path / "tokenizer.json").write_text("{}")
    with pytest.raises(InputError, match="does not load"):
        trained(tmp_path / "out", existing=str(tmp_path))


@pytest.mark.parametrize("name", ["./missing", "/no/such/folder", "runs/first/tokenizer", "two words"])
def test_a_name_that_can_be_nothing_is_refused_without_a_network(name):
    with pytest.raises(InputError, match=name):
        check_name(name)
