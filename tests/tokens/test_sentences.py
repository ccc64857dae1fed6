import os
from itertools import accumulate
from pathlib import Path

import pytest

from tests.tokens.splitting import split


@pytest.mark.parametrize(
    "marked",
    [
        "Prší. |Zůstanu doma! |Půjdeš ty? |Nevím… |Uvidíme.",
        "Např. Brno má tzv. Zelný trh. |Psal o něm prof. Novák a doc. MUDr. Jan Malý.",
        "Stalo se to 3. ledna. |Pak 28. 10. 1918 vznikl stát.",
        "Vznikl roku 1918. |Prezidentem byl T. G. Masaryk.",
        "Narodil se 5.5.1990. |Jana o rok později.",
        "Karel IV. Lucemburský založil univerzitu. |Hraje za 1. FC Slovácko.",
        "Vládl Karel IV. |Po něm přišel syn.",
        "Podle § 5 odst. 2 písm. a) zákona č. 89/2012 Sb. |Soud rozhodl jinak.",
        "Koupil hrušky, jablka atd. |Jana je snědla.",
        "Firma Lesk s.r.o. Praha sídlí na nám. Míru. |Řekl to nám. |Ale pozdě.",
        "Vyhráli MS. |Praha slaví.",
        "„Přijdeš?“ zeptala se. |„Ano.“ |Odešel. |(Nevrátil se.) |15 let čekala.",
        "Nadpis |\nText začíná zde a\npokračuje tady,\nKde končí verš. |\n\nnový odstavec",
        "Postup: |\n1. Na pánvi rozehřejte tuk. |\n2. Přidejte cibuli.",
        "Verze 3.11 je na www.python.cz ke stažení.",
    ],
)
def test_cuts_are_where_a_reader_puts_them(marked):
    assert split(marked.replace("|", "")) == [sentence.strip() for sentence in marked.split("|")]


@pytest.mark.parametrize("text", ["", " \n "])
def test_blank_text_has_no_sentence(text):
    assert split(text) == []


@pytest.mark.skipif("CZLM_DATA" not in os.environ, reason="needs the treebank in $CZLM_DATA")
def test_cuts_agree_with_a_treebank():
    lines = Path(os.environ["CZLM_DATA"], "ud/cs_cac-ud-test.conllu").read_text(encoding="utf-8").splitlines()
    gold = [line.removeprefix("# text = ") for line in lines if line.startswith("# text = ")]
    expected, found = (
        set(accumulate(len(sentence.split()) for sentence in sentences))
        for sentences in (gold, split(" ".join(gold)))
    )
    precision, recall = len(expected & found) / len(found), len(expected & found) / len(expected)
    print(f"precision {precision:.3f}, recall {recall:.3f}")
    assert precision > 0.97
    assert recall > 0.95
